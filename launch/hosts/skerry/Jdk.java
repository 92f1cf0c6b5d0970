package skerry;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Properties;
import java.util.TimeZone;

/** The JDK's own state, which no class loader renews: it is put back, or else noticed. */
final class Jdk {
  private static final String TMP = "java.io.tmpdir";
  private static final int DELETE_ON_EXIT_SLOT = 2;

  private final Properties properties = (Properties) System.getProperties().clone();
  private final Locale locale = Locale.getDefault();
  private final Locale display = Locale.getDefault(Locale.Category.DISPLAY);
  private final Locale format = Locale.getDefault(Locale.Category.FORMAT);
  private final List<String> variables = new ArrayList<>();
  private final Map<String, String> environment;
  private final Map<?, ?> hooks;
  private final Object[] slots;
  private final Collection<?> libraries;
  private final Field factory;
  private final Method findLoaded;
  private final Object manager;
  private String firstTmp;
  private PrintStream out;
  private PrintStream err;

  Jdk() throws ReflectiveOperationException {
    // The manifest exports this one class's package. So these open to us, and stay shut to tasks.
    Method open = Class.forName("jdk.internal.module.Modules")
        .getMethod("addOpens", Module.class, String.class, Module.class);
    for (String name : List.of("java.lang", "java.io", "java.net", "jdk.internal.loader")) {
      open.invoke(null, Object.class.getModule(), name, Jdk.class.getModule());
    }
    environment = environment();
    hooks = (Map<?, ?>) field("java.lang.ApplicationShutdownHooks", "hooks").get(null);
    slots = (Object[]) field("java.lang.Shutdown", "hooks").get(null);
    String owner = Runtime.version().feature() < 15
        ? "java.lang.ClassLoader" : "jdk.internal.loader.NativeLibraries";
    libraries = (Collection<?>) field(owner, "loadedLibraryNames").get(null);
    factory = field("java.net.URL", "factory");
    findLoaded = ClassLoader.class.getDeclaredMethod("findLoadedClass", String.class);
    findLoaded.setAccessible(true);
    manager = securityManager();
  }

  private static Field field(String owner, String name) throws ReflectiveOperationException {
    Field field = Class.forName(owner).getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }

  /** What System.getenv shows, as a map that can be changed. */
  @SuppressWarnings("unchecked")
  private static Map<String, String> environment() throws ReflectiveOperationException {
    Constructor<?> view =
        Class.forName("java.lang.ProcessEnvironment$StringEnvironment").getConstructor(Map.class);
    view.setAccessible(true);
    return (Map<String, String>) view.newInstance(
        field("java.lang.ProcessEnvironment", "theEnvironment").get(null));
  }

  static FileDescriptor descriptor(int number) throws ReflectiveOperationException {
    Constructor<FileDescriptor> maker = FileDescriptor.class.getDeclaredConstructor(int.class);
    maker.setAccessible(true);
    return maker.newInstance(number);
  }

  static List<Thread> threads() {
    ThreadGroup root = Thread.currentThread().getThreadGroup().getParent();
    Thread[] threads = new Thread[2 * root.activeCount() + 16];
    return Arrays.asList(threads).subList(0, root.enumerate(threads));
  }

  @SuppressWarnings("removal")
  private static Object securityManager() {
    return System.getSecurityManager();
  }

  private PrintStream stream(FileDescriptor descriptor, String name) {
    String encoding = properties.getProperty(name, properties.getProperty("sun." + name));
    FileOutputStream file = new FileOutputStream(descriptor) {
      @Override
      public void close() {
        // The next task needs it.
      }
    };
    return new PrintStream(new BufferedOutputStream(file, 512), true,
        encoding == null ? Charset.defaultCharset() : Charset.forName(encoding));
  }

  /** Gives a task what it would find in a new JVM. Each of its own variables is NAME=VALUE. */
  void enter(String tmp, String classpath, List<String> own) throws ReflectiveOperationException {
    Properties fresh = (Properties) properties.clone();
    fresh.setProperty("java.class.path", classpath);
    firstTmp = firstTmp == null ? tmp : firstTmp;
    fresh.replace(TMP, firstTmp, tmp);
    for (String name : variables) {
      environment.remove(name);
    }
    variables.clear();
    for (String setting : own) {
      String name = setting.substring(0, setting.indexOf('='));
      String value = setting.substring(name.length() + 1);
      variables.add(name);
      environment.put(name, value);
      if (name.startsWith("SKERRY_")) {
        fresh.setProperty(name, value);
      }
    }
    System.setProperties(fresh);
    Locale.setDefault(locale);
    Locale.setDefault(Locale.Category.DISPLAY, display);
    Locale.setDefault(Locale.Category.FORMAT, format);
    TimeZone.setDefault(null);
    Thread.setDefaultUncaughtExceptionHandler(null);
    System.setIn(new BufferedInputStream(new FileInputStream(descriptor(0)) {
      @Override
      public void close() {
        // The same.
      }
    }, 512));
    out = stream(descriptor(1), "stdout.encoding");
    err = stream(descriptor(2), "stderr.encoding");
    System.setOut(out);
    System.setErr(err);
  }

  void flush() {
    out.flush();
    err.flush();
  }

  /** False if a task has left what another would trip over, or what is due at the JVM's end. */
  boolean leave() throws ReflectiveOperationException {
    for (Object library : libraries.toArray()) {
      if (!library.toString().startsWith(properties.getProperty("java.home"))) {
        return false;
      }
    }
    return hooks.isEmpty() && slots[DELETE_ON_EXIT_SLOT] == null && factory.get(null) == null
        && findLoaded.invoke(ClassLoader.getPlatformClassLoader(), "java.sql.DriverManager") == null
        && securityManager() == manager
        && FileDescriptor.in.valid() && FileDescriptor.out.valid() && FileDescriptor.err.valid();
  }
}
