/* Job files. */
#include "conf/graph.h"
#include "conf/job_file.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autofree char *text = fuzz_text(data, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_free);
    bool read = job_file_parse("a.yaml", text, &(JobModel){.task = task_initial()}, jobs, &error);
    if (!fuzz_accepted(read, error))
        g_assert(g_str_has_prefix(error->message, "a.yaml:") &&
                 g_ascii_isdigit(error->message[strlen("a.yaml:")]));
    for (size_t i = 0; i < jobs->len; i++) {
        int64_t copies = job_count_copies(jobs->pdata[i]);
        graph_sort(jobs->pdata[i]);
        g_assert(copies > 0 && copies == job_count_copies(jobs->pdata[i]));
    }
    return 0;
}
