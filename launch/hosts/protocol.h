/* What a keeper and a host of threads tell each other, on the host's descriptor 3. Host.java has
 * the same.
 *
 * An order is its length, in four bytes with the highest first, and then texts that each end in
 * NUL: the folder to start in, the grace in milliseconds, what to load, the
 * task's own variables, an empty text, and the task's words.
 *
 * A reply is one of these bytes, and what that says. A host that can't serve another task exits
 * with the code of this one, and so does a host whose keeper hangs up. */
#pragma once

enum { HOST_FD = 3 };

enum {
    HOST_DONE = 'D',   /* and a byte with the exit code */
    HOST_LEAKED = 'L', /* a thread is still running, and the host exits */
    HOST_FAILED = 'F', /* and why the task could not be loaded; the host exits */
};
