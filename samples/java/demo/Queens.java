package demo;

import java.util.stream.IntStream;

/** Counts the ways to place N queens on a board, on as many cores as the JVM was given. */
public final class Queens {
  private Queens() {}

  private static long count(int all, int columns, int left, int right) {
    if (columns == all) {
      return 1;
    }
    long ways = 0;
    for (int free = all & ~(columns | left | right); free != 0; free &= free - 1) {
      int queen = Integer.lowestOneBit(free);
      ways += count(all, columns | queen, (left | queen) << 1, (right | queen) >> 1);
    }
    return ways;
  }

  /** Takes N as its argument. */
  public static void main(String[] args) {
    int size = args.length > 0 ? Integer.parseInt(args[0]) : 12;
    long ways =
        IntStream.range(0, size)
            .parallel()
            .map(column -> 1 << column)
            .mapToLong(queen -> count((1 << size) - 1, queen, queen << 1, queen >> 1))
            .sum();
    Runtime jvm = Runtime.getRuntime();
    System.out.printf(
        "%d ways to place %d queens (heap %dM, processors %d)%n",
        ways, size, jvm.maxMemory() >> 20, jvm.availableProcessors());
  }
}
