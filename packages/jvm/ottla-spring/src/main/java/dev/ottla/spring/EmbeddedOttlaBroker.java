package dev.ottla.spring;

import static java.util.concurrent.TimeUnit.SECONDS;
import static java.util.stream.Collectors.joining;

import dev.ottla.Ottla;
import dev.ottla.OttlaBuilder;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.TopicPartition;
import org.springframework.kafka.test.EmbeddedKafkaBroker;
import org.springframework.util.Assert;

/**
 * The bean of {@link EmbeddedOttla}. It also takes the place of an {@code EmbeddedKafkaKraftBroker}
 * that a test makes itself. Its options count only until {@link #afterPropertiesSet}.
 */
public final class EmbeddedOttlaBroker implements EmbeddedKafkaBroker {
  static final String DEFAULT_BROKER_LIST_PROPERTY = "spring.kafka.bootstrap-servers";
  private static final String REGISTRY_PROPERTY = "spring.kafka.properties.schema.registry.url";
  private static final Duration ASSIGNMENT_TIMEOUT = Duration.ofSeconds(60);
  private static final Duration POLL_TIMEOUT = Duration.ofMillis(10);

  private final int count;
  private final int partitions;
  private final Set<String> topics = ConcurrentHashMap.newKeySet();
  private final Map<String, String> properties = new HashMap<>();
  private final List<String> args = new ArrayList<>();
  private String kafkaVersion = "";
  private boolean strict;
  private boolean registry;
  private int[] ports = {};
  private int adminTimeoutSeconds = DEFAULT_ADMIN_TIMEOUT;
  private String brokerListProperty = DEFAULT_BROKER_LIST_PROPERTY;
  private volatile Ottla cluster;

  /** Each topic gets this many partitions, and a replica on each of the brokers. */
  public EmbeddedOttlaBroker(int count, int partitions, String... topics) {
    Assert.isTrue(count > 0, () -> "ottla: count must be at least 1, not " + count);
    Assert.isTrue(partitions > 0, () -> "ottla: partitions must be at least 1, not " + partitions);
    this.count = count;
    this.partitions = partitions;
    for (String topic : topics == null ? new String[0] : topics) {
      // Ottla would read what follows a colon as the topic's partitions.
      Assert.isTrue(!topic.contains(":"), () -> "ottla: \"" + topic + "\" is not a topic's name");
      this.topics.add(topic);
    }
  }

  /** Returns the running cluster, for faults, waits and broker controls. */
  public Ottla getOttla() {
    Assert.state(cluster != null, BROKER_NEEDED);
    return cluster;
  }

  /** Sets one port for each broker. With 0, a broker gets a free port. */
  @Override
  public EmbeddedOttlaBroker kafkaPorts(int... ports) {
    String given = Arrays.toString(ports);
    Assert.isTrue(
        ports.length == count,
        () -> "ottla: ports must have one for each of " + count + " brokers, not " + given);
    this.ports = ports.clone();
    return this;
  }

  /** Sets the release of Kafka to answer as, such as {@code "3.9"}. Empty means Ottla's default. */
  public EmbeddedOttlaBroker kafkaVersion(String version) {
    kafkaVersion = version;
    return this;
  }

  /** Keeps Kafka's own timing, and loses every race that Kafka sometimes loses. */
  public EmbeddedOttlaBroker strict() {
    strict = true;
    return this;
  }

  /** Serves a schema registry, whose address goes in the properties with those of the brokers. */
  public EmbeddedOttlaBroker registry() {
    registry = true;
    return this;
  }

  /** Adds any further flags of {@code ottla serve}. */
  public EmbeddedOttlaBroker args(String... args) {
    this.args.addAll(List.of(args));
    return this;
  }

  @Override
  public EmbeddedOttlaBroker brokerProperties(Map<String, String> more) {
    properties.putAll(more);
    return this;
  }

  @Override
  public EmbeddedOttlaBroker brokerListProperty(String name) {
    brokerListProperty = name;
    return this;
  }

  @Override
  public EmbeddedOttlaBroker adminTimeout(int seconds) {
    adminTimeoutSeconds = seconds;
    return this;
  }

  /** Starts the cluster, and puts its addresses in the system properties. */
  @Override
  public synchronized void afterPropertiesSet() {
    if (cluster != null) {
      return;
    }
    cluster = builder().start();
    System.getProperties().putAll(addressProperties());
  }

  @Override
  public synchronized void destroy() {
    if (cluster != null) {
      // The next cluster may have no registry, and would then not replace the address.
      cluster.registryUrl().ifPresent(url -> System.getProperties().remove(REGISTRY_PROPERTY, url));
      cluster.stop();
    }
  }

  @Override
  public String getBrokersAsString() {
    return getOttla().bootstrapServers();
  }

  @Override
  public Set<String> getTopics() {
    return new HashSet<>(topics);
  }

  @Override
  public int getPartitionsPerTopic() {
    return partitions;
  }

  @Override
  public void addTopics(String... names) {
    throwFirstFailure(addTopicsWithResults(names));
  }

  @Override
  public void addTopics(NewTopic... newTopics) {
    throwFirstFailure(addTopicsWithResults(newTopics));
  }

  @Override
  public Map<String, Exception> addTopicsWithResults(String... names) {
    return create(
        Arrays.stream(names)
            .distinct()
            .map(name -> new NewTopic(name, partitions, (short) count))
            .toList());
  }

  @Override
  public Map<String, Exception> addTopicsWithResults(NewTopic... newTopics) {
    for (NewTopic topic : newTopics) {
      Assert.isTrue(!topics.contains(topic.name()), () -> "topic already exists: " + topic);
      Assert.isTrue(
          topic.replicationFactor() <= count,
          () -> "Embedded kafka does not support the requested replication factor: " + topic);
    }
    return create(List.of(newTopics));
  }

  @Override
  public void consumeFromAllEmbeddedTopics(Consumer<?, ?> consumer) {
    consumeFromAllEmbeddedTopics(consumer, false);
  }

  @Override
  public void consumeFromAllEmbeddedTopics(Consumer<?, ?> consumer, boolean seekToEnd) {
    consumeFromEmbeddedTopics(consumer, seekToEnd, topics.toArray(String[]::new));
  }

  @Override
  public void consumeFromAnEmbeddedTopic(Consumer<?, ?> consumer, String topic) {
    consumeFromEmbeddedTopics(consumer, false, topic);
  }

  @Override
  public void consumeFromAnEmbeddedTopic(Consumer<?, ?> consumer, boolean seekToEnd, String topic) {
    consumeFromEmbeddedTopics(consumer, seekToEnd, topic);
  }

  @Override
  public void consumeFromEmbeddedTopics(Consumer<?, ?> consumer, String... names) {
    consumeFromEmbeddedTopics(consumer, false, names);
  }

  @Override
  public void consumeFromEmbeddedTopics(
      Consumer<?, ?> consumer, boolean seekToEnd, String... names) {
    List<String> unknown = Arrays.stream(names).filter(name -> !topics.contains(name)).toList();
    Assert.state(
        unknown.isEmpty(), () -> "topic(s):'" + unknown + "' are not in embedded topic list");
    Collection<TopicPartition> assigned = subscribe(consumer, List.of(names));
    if (seekToEnd) {
      consumer.seekToEnd(assigned);
      // The consumer seeks only when it is next asked, and would miss what is written until then.
      assigned.forEach(consumer::position);
    } else {
      consumer.seekToBeginning(assigned);
    }
  }

  /** Returns the properties in which Spring's tests look for the brokers and the registry. */
  Map<String, Object> addressProperties() {
    var addresses = new HashMap<String, Object>();
    addresses.put(SPRING_EMBEDDED_KAFKA_BROKERS, getBrokersAsString());
    addresses.put(brokerListProperty, getBrokersAsString());
    getOttla().registryUrl().ifPresent(url -> addresses.put(REGISTRY_PROPERTY, url));
    return addresses;
  }

  private OttlaBuilder builder() {
    OttlaBuilder builder = Ottla.builder().brokers(count);
    propertiesWithDefaults().forEach(builder::set);
    topics.forEach(topic -> builder.topic(topic + ":" + partitions + ":" + count));
    if (Arrays.stream(ports).anyMatch(port -> port != 0)) {
      String list = Arrays.stream(ports).mapToObj(String::valueOf).collect(joining(","));
      builder.set("ottla.broker.ports", list);
    }
    if (!kafkaVersion.isEmpty()) {
      builder.kafkaVersion(kafkaVersion);
    }
    if (strict) {
      builder.strict();
    }
    if (registry) {
      builder.registry();
    }
    return builder.args(args.toArray(String[]::new));
  }

  /** The defaults are those of Spring's brokers, where they differ from Ottla's. */
  private Map<String, String> propertiesWithDefaults() {
    var all = new HashMap<>(properties);
    all.putIfAbsent("num.partitions", String.valueOf(partitions));
    all.putIfAbsent("offsets.topic.replication.factor", String.valueOf(count));
    if (!all.containsKey("broker.id")) {
      all.putIfAbsent("node.id", "0");
    }
    // Spring's brokers define these two names, so a test's `listeners` may use them as they are.
    String listeners = all.getOrDefault("listeners", "");
    if (listeners.contains("CONTROLLER://")) {
      all.putIfAbsent("controller.listener.names", "CONTROLLER");
    }
    if (listeners.contains("EXTERNAL://")) {
      all.putIfAbsent("listener.security.protocol.map", "EXTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT");
      all.putIfAbsent("inter.broker.listener.name", "EXTERNAL");
    }
    return all;
  }

  /** Returns each topic's failure, or null for a topic that was created. */
  private Map<String, Exception> create(List<NewTopic> newTopics) {
    Admin admin =
        Admin.create(Map.of(AdminClientConfig.BOOTSTRAP_SERVERS_CONFIG, getBrokersAsString()));
    try {
      var results = new HashMap<String, Exception>();
      admin
          .createTopics(newTopics)
          .values()
          .forEach((name, end) -> results.put(name, failure(end)));
      topics.addAll(results.keySet());
      return results;
    } finally {
      // Without a time-out this would wait for the requests that have just been given up on.
      admin.close(Duration.ofSeconds(1));
    }
  }

  private Exception failure(KafkaFuture<Void> creation) {
    try {
      creation.get(adminTimeoutSeconds, SECONDS);
      return null;
    } catch (ExecutionException | TimeoutException failure) {
      return failure;
    } catch (InterruptedException failure) {
      Thread.currentThread().interrupt();
      return failure;
    }
  }

  private static void throwFirstFailure(Map<String, Exception> results) {
    for (Exception failure : results.values()) {
      if (failure != null) {
        throw new KafkaException(failure);
      }
    }
  }

  /** Returns the consumer's first assignment. */
  private static Collection<TopicPartition> subscribe(Consumer<?, ?> consumer, List<String> names) {
    var listener =
        new ConsumerRebalanceListener() {
          private List<TopicPartition> assigned;

          @Override
          public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            assigned = new ArrayList<>(partitions);
          }

          @Override
          public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}
        };
    consumer.subscribe(names, listener);
    long deadline = System.nanoTime() + ASSIGNMENT_TIMEOUT.toNanos();
    while (listener.assigned == null) {
      Assert.state(
          System.nanoTime() - deadline < 0,
          "Failed to be assigned partitions from the embedded topics");
      consumer.poll(POLL_TIMEOUT);
    }
    return listener.assigned;
  }
}
