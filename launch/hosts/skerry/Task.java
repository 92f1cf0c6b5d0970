package skerry;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;
import java.util.jar.JarFile;
import java.util.jar.Manifest;

/** One call of a main, with a class loader of its own. */
final class Task implements Runnable {
  private final String classpath;
  private final List<String> words;
  private URLClassLoader loader;
  private String failure;
  private Throwable uncaught;

  /** The first word is the main class, or is empty if the classpath is a jar that names it. */
  Task(String classpath, List<String> words) {
    this.classpath = classpath;
    this.words = words;
  }

  @Override
  public void run() {
    Thread thread = Thread.currentThread();
    Method main = find();
    if (main == null) {
      return;
    }
    thread.setContextClassLoader(loader);
    try {
      main.invoke(null, (Object) words.subList(1, words.size()).toArray(new String[0]));
    } catch (ReflectiveOperationException | Error thrown) {
      uncaught = thrown instanceof InvocationTargetException ? thrown.getCause() : thrown;
      thread.getUncaughtExceptionHandler().uncaughtException(thread, uncaught);
    }
  }

  private Method find() {
    String name = words.get(0);
    try {
      loader = new URLClassLoader(name.isEmpty() ? new URL[] {url(classpath)} : urls());
      name = name.isEmpty() ? mainOfJar() : name.replace('/', '.');
      Method main = Class.forName(name, false, loader).getMethod("main", String[].class);
      if (!Modifier.isStatic(main.getModifiers())) {
        throw new NoSuchMethodException();
      }
      main.setAccessible(true);
      return main;
    } catch (ClassNotFoundException missing) {
      failure = "the class " + name + " is not in the classpath " + classpath;
    } catch (NoSuchMethodException missing) {
      failure = "the class " + name + " has no public static void main(String[])";
    } catch (IOException | RuntimeException | Error problem) {
      failure = "cannot load " + (name.isEmpty() ? classpath : name) + ": " + problem;
    }
    return null;
  }

  private String mainOfJar() throws IOException {
    try (JarFile jar = new JarFile(classpath)) {
      Manifest manifest = jar.getManifest();
      String name = manifest == null ? null : manifest.getMainAttributes().getValue("Main-Class");
      if (name == null) {
        throw new IOException("its manifest has no Main-Class");
      }
      return name.trim();
    }
  }

  private static URL url(String path) throws IOException {
    return new File(path).getAbsoluteFile().toURI().toURL();
  }

  private URL[] urls() throws IOException {
    List<URL> urls = new ArrayList<>();
    for (String entry : classpath.split(":", -1)) {
      if (!entry.equals("*") && !entry.endsWith("/*")) {
        urls.add(url(entry));
        continue;
      }
      File[] files = new File(entry).getAbsoluteFile().getParentFile().listFiles();
      for (File file : files == null ? new File[0] : files) {
        if (file.getName().endsWith(".jar") || file.getName().endsWith(".JAR")) {
          urls.add(url(file.getPath()));
        }
      }
    }
    return urls.toArray(new URL[0]);
  }

  /** Why it could not be called; or null. */
  String failure() {
    return failure;
  }

  int code() {
    return uncaught == null ? 0 : 1;
  }

  /** Such an error may have struck in the middle of the JDK's own work. */
  boolean hurtJvm() {
    return uncaught instanceof VirtualMachineError;
  }

  void close() throws IOException {
    loader.close();
  }
}
