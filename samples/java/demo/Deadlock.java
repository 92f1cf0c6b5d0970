package demo;

import java.util.concurrent.Phaser;

/** Hangs: two transfers lock two accounts in opposite orders. A timeout shows where. */
public final class Deadlock {
  private static final Phaser BOTH_LOCKED = new Phaser(2);

  private long balance = 100;

  private synchronized void deposit(long amount) {
    balance += amount;
  }

  private synchronized void transfer(Deadlock to, long amount) {
    balance -= amount;
    BOTH_LOCKED.arriveAndAwaitAdvance();
    to.deposit(amount);
  }

  /** Takes no arguments. */
  public static void main(String[] args) {
    Deadlock savings = new Deadlock();
    Deadlock current = new Deadlock();
    new Thread(() -> savings.transfer(current, 10), "withdrawal").start();
    current.transfer(savings, 20);
  }
}
