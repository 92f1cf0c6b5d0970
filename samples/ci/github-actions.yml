# Copy to .github/workflows/. It expects Skerry's source in skerry/, as a submodule.
name: tests
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - name: Install Skerry
        run: |
          sudo apt-get update
          skerry/dev install ~/.local
      - name: Build
        run: cmake -S . -B build && cmake --build build -j
      - name: Test
        run: skerry run --ctest build --shard "$SHARD" --junit report.xml --html report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports-${{ matrix.shard }}
          path: report.*
