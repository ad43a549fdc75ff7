package dev.ottla.junit;

import static org.junit.platform.commons.support.HierarchyTraversalMode.TOP_DOWN;

import dev.ottla.Ottla;
import dev.ottla.OttlaBuilder;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;
import org.junit.jupiter.api.extension.ExtensionContext.Store;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.platform.commons.support.AnnotationSupport;
import org.junit.platform.commons.support.ReflectionSupport;
import org.opentest4j.TestAbortedException;

/**
 * Implements {@link OttlaTest}. A cluster is kept in the store of the context that first asks for
 * it, where the contexts within find it, and JUnit closes it when that context ends.
 */
final class OttlaExtension
    implements BeforeAllCallback, BeforeEachCallback, AfterEachCallback, ParameterResolver {
  private static final Namespace NAMESPACE = Namespace.create(OttlaExtension.class);

  /** JUnit closes a CloseableResource before version 5.13, and from then on an AutoCloseable. */
  private static final class StoredCluster implements Store.CloseableResource, AutoCloseable {
    private final Ottla cluster;

    StoredCluster(Ottla cluster) {
      this.cluster = cluster;
    }

    @Override
    public void close() {
      cluster.stop();
    }
  }

  @Override
  public void beforeAll(ExtensionContext context) throws IllegalAccessException {
    inject(context, context.getRequiredTestClass(), null);
    // Under Lifecycle.PER_CLASS there is an instance already, and its @BeforeAll needs its fields.
    Optional<Object> instance = context.getTestInstance();
    if (instance.isPresent()) {
      inject(context, instance.get().getClass(), instance.get());
    }
  }

  @Override
  public void beforeEach(ExtensionContext context) throws IllegalAccessException {
    for (Object instance : context.getRequiredTestInstances().getAllInstances()) {
      inject(context, instance.getClass(), instance);
    }
  }

  @Override
  public void afterEach(ExtensionContext context) {
    Throwable failure = context.getExecutionException().orElse(null);
    if (failure == null || failure instanceof TestAbortedException) {
      return;
    }
    String key = annotated(context).getUniqueId();
    StoredCluster stored = context.getStore(NAMESPACE).get(key, StoredCluster.class);
    if (stored != null) {
      System.err.println(stored.cluster.report());
    }
  }

  @Override
  public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
    return parameter.getParameter().getType() == Ottla.class;
  }

  @Override
  public Ottla resolveParameter(ParameterContext parameter, ExtensionContext context) {
    return cluster(context);
  }

  /** Sets the fields of an instance or, if that is null, the static fields. */
  private static void inject(ExtensionContext context, Class<?> type, Object instance)
      throws IllegalAccessException {
    List<Field> fields =
        ReflectionSupport.findFields(type, field -> field.getType() == Ottla.class, TOP_DOWN);
    for (Field field : fields) {
      int modifiers = field.getModifiers();
      if (!Modifier.isFinal(modifiers) && Modifier.isStatic(modifiers) == (instance == null)) {
        field.setAccessible(true);
        field.set(instance, cluster(context));
      }
    }
  }

  private static Ottla cluster(ExtensionContext context) {
    ExtensionContext annotated = annotated(context);
    OttlaTest options = annotation(annotated).orElseThrow();
    Store store = context.getStore(NAMESPACE);
    // Parallel tests call their constructors with the one context of their class.
    synchronized (context) {
      StoredCluster stored = store.get(annotated.getUniqueId(), StoredCluster.class);
      if (stored == null) {
        stored = new StoredCluster(builder(options).start());
        store.put(annotated.getUniqueId(), stored);
      }
      return stored.cluster;
    }
  }

  /** Returns the closest method or class that has the annotation. */
  private static ExtensionContext annotated(ExtensionContext context) {
    return annotation(context).isPresent() ? context : annotated(context.getParent().orElseThrow());
  }

  private static Optional<OttlaTest> annotation(ExtensionContext context) {
    return AnnotationSupport.findAnnotation(context.getElement(), OttlaTest.class);
  }

  private static OttlaBuilder builder(OttlaTest options) {
    OttlaBuilder builder = Ottla.builder().failOn(options.failOn());
    List.of(options.topics()).forEach(builder::topic);
    List.of(options.set()).forEach(property -> builder.args("--set=" + property));
    List.of(options.saslUsers()).forEach(user -> builder.args("--sasl-user=" + user));
    if (options.brokers() != 0) {
      builder.brokers(options.brokers());
    }
    if (options.tls()) {
      builder.tls();
    }
    if (!options.restore().isEmpty()) {
      builder.restore(Path.of(options.restore()));
    }
    if (!options.kafkaVersion().isEmpty()) {
      builder.kafkaVersion(options.kafkaVersion());
    }
    if (options.registry()) {
      builder.registry();
    }
    if (options.strict()) {
      builder.strict();
    }
    if (options.chaos() != -1) {
      builder.chaos(options.chaos());
    }
    return builder.args(options.args());
  }
}
