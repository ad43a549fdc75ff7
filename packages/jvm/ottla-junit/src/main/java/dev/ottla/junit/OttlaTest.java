package dev.ottla.junit;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Gives a running cluster to each parameter of type {@link dev.ottla.Ottla}, and to each such field
 * that is not final.
 *
 * <pre><code>
 * &#64;OttlaTest(topics = "orders")
 * class BillingTest {
 *   &#64;Test
 *   void bills(Ottla kafka) { ... }
 * }
 * </code></pre>
 *
 * <p>Each test gets a new cluster, which its {@code @BeforeEach} and {@code @AfterEach} methods
 * share. A class has one cluster for all of its tests if it asks for one sooner: in a static field,
 * or as a parameter of its constructor or of a {@code @BeforeAll} method. On a test method, the
 * annotation gives that test a cluster of its own, with these options alone.
 *
 * <p>When a test fails, the cluster's findings and the end of its log go to standard error.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.TYPE, ElementType.METHOD})
@ExtendWith(OttlaExtension.class)
public @interface OttlaTest {
  /** How many brokers there are. With 0, it is one or as many as the snapshot has. */
  int brokers() default 0;

  /** Each is {@code NAME[:PARTITIONS[:REPLICAS[:KEY=VALUE,...]]]}. */
  String[] topics() default {};

  /** Broker properties, each as {@code KEY=VALUE}. */
  String[] set() default {};

  /** Users, each as {@code NAME:PASSWORD}. They turn SASL on. */
  String[] saslUsers() default {};

  boolean tls() default false;

  /** Serves a schema registry, at {@link dev.ottla.Ottla#registryUrl}. */
  boolean registry() default false;

  /** The directory of a snapshot to start from. */
  String restore() default "";

  /** The release of Kafka to answer as, such as {@code "3.9"}. Empty means Ottla's default. */
  String kafkaVersion() default "";

  /** Keeps Kafka's own timing, and loses every race that Kafka sometimes loses. */
  boolean strict() default false;

  /** The seed of a repeatable schedule of faults. With -1 there is none. */
  long chaos() default -1;

  /** Kinds of finding that fail the test, or the class if its tests share the cluster. */
  String[] failOn() default {};

  /** Any further flags of {@code ottla serve}. */
  String[] args() default {};
}
