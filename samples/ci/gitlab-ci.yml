# Copy to .gitlab-ci.yml. It expects Skerry's source in skerry/, as a submodule.
test:
  image: debian:12
  parallel: 2
  variables:
    GIT_SUBMODULE_STRATEGY: normal
  before_script:
    - skerry/dev install /usr/local
  script:
    - cmake -S . -B build && cmake --build build -j
    - skerry run --ctest build --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --junit report.xml
      --html report.html
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: report.xml
