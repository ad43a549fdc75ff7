package dev.ottla.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.core.annotation.AliasFor;
import org.springframework.kafka.test.EmbeddedKafkaBroker;
import org.springframework.test.context.aot.DisabledInAotMode;

/**
 * Takes the place of Spring's {@code @EmbeddedKafka}, with the same attributes. It adds {@link
 * #kafkaVersion}, {@link #strict}, {@link #registry} and {@link #args}.
 *
 * <p>The test's context gets the {@link EmbeddedKafkaBroker} bean {@code embeddedKafka}, and a
 * {@link dev.ottla.Ottla} bean for faults and waits. Classes with equal annotations share a cached
 * context, and so a cluster. Without a Spring context the class gets a cluster of its own, through
 * parameters of those two types.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
@ExtendWith(EmbeddedOttlaExtension.class)
@DisabledInAotMode
public @interface EmbeddedOttla {
  /** The same as {@link #count}. */
  @AliasFor("count")
  int value() default 1;

  /** How many brokers there are. Their ids count from 0. */
  @AliasFor("value")
  int count() default 1;

  /** One port for each broker. With 0, a broker gets a free port. */
  int[] ports() default {0};

  /** The partitions of each of {@link #topics}, and the default of {@code num.partitions}. */
  int partitions() default 2;

  /** Topics to create, with a replica on each broker. They may hold placeholders. */
  String[] topics() default {};

  /** Broker properties, each as {@code KEY=VALUE}. They may hold placeholders. */
  String[] brokerProperties() default {};

  /** A resource with broker properties, which {@link #brokerProperties} override. */
  String brokerPropertiesLocation() default "";

  /**
   * The property that gets the brokers' addresses, as {@code spring.embedded.kafka.brokers} does.
   */
  String bootstrapServersProperty() default EmbeddedOttlaBroker.DEFAULT_BROKER_LIST_PROPERTY;

  /** How many seconds the bean's {@code addTopics} methods wait. */
  int adminTimeout() default EmbeddedKafkaBroker.DEFAULT_ADMIN_TIMEOUT;

  /** The release of Kafka to answer as, such as {@code "3.9"}. It may hold placeholders. */
  String kafkaVersion() default "";

  /** Keeps Kafka's own timing, and loses every race that Kafka sometimes loses. */
  boolean strict() default false;

  /**
   * Serves a schema registry, and puts its address in the property {@code
   * spring.kafka.properties.schema.registry.url}.
   */
  boolean registry() default false;

  /** Any further flags of {@code ottla serve}. They may hold placeholders. */
  String[] args() default {};

  /** Has no effect: the cluster always stops in order. */
  boolean controlledShutdown() default false;

  /** Has no effect, as there is no ZooKeeper. Spring Kafka 3 has it. */
  boolean kraft() default false;

  /** Has no effect, as there is no ZooKeeper. Spring Kafka 3 has it. */
  int zookeeperPort() default 0;

  /** Has no effect, as there is no ZooKeeper. Spring Kafka 3 has it. */
  int zkConnectionTimeout() default 18_000;

  /** Has no effect, as there is no ZooKeeper. Spring Kafka 3 has it. */
  int zkSessionTimeout() default 18_000;
}
