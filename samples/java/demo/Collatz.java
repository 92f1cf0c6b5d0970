package demo;

/** A small task, as a thread or a process: counts the Collatz steps from its index plus one. */
public final class Collatz {
  private Collatz() {
  }

  public static void main(String[] args) {
    long number = Long.parseLong(System.getProperty("SKERRY_INDEX", System.getenv("SKERRY_INDEX")));
    int steps = 0;
    for (number++; number != 1; steps++) {
      number = number % 2 == 0 ? number / 2 : 3 * number + 1;
    }
    System.out.println(steps);
  }
}
