package dev.ottla;

import static dev.ottla.HttpApi.route;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toUnmodifiableList;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;

/**
 * A running Kafka cluster, and its controls. It ends with {@link #stop}, or else with this JVM.
 *
 * <pre>{@code
 * try (var kafka = Ottla.builder().brokers(3).topic("orders:6:3").start()) {
 *   placeOrder(kafka.bootstrapServers());
 *   kafka.waitForTopic("orders", 1);
 * }
 * }</pre>
 *
 * <p>A start or a control that fails, and a wait that runs out, throw {@link IllegalStateException}
 * with Ottla's reason. A wait takes at most 30 s unless it is given a time-out. Any thread may call
 * the methods.
 */
public final class Ottla implements AutoCloseable {
  private static final Duration WAIT_TIMEOUT = Duration.ofSeconds(30);
  private static final int PAGE_RECORDS = 10_000;

  private final ClusterProcess process;
  private final Json ready;
  private final HttpApi api;

  /** Returns the options of a throwaway cluster of one broker, on free ports. */
  public static OttlaBuilder builder() {
    return new OttlaBuilder();
  }

  Ottla(ClusterProcess process) {
    this.process = process;
    ready = process.ready();
    if (ready.get("http").isNull()) {
      process.stop();
      throw new IllegalArgumentException(
          "ottla: the controls need the HTTP API: leave out --http off");
    }
    api = new HttpApi(url(), token().orElse(null));
  }

  /** Returns the brokers' addresses, separated by commas. */
  public String bootstrapServers() {
    return ready.get("bootstrap").text();
  }

  /** Returns the address of the HTTP API and the console. */
  public String url() {
    return ready.get("http").text();
  }

  /** Returns the bearer token of the HTTP API, which a cluster with SASL or ACLs has. */
  public Optional<String> token() {
    return ready.get("token").optionalText();
  }

  /** Returns the PEM file that clients must trust, for a cluster with {@link OttlaBuilder#tls}. */
  public Optional<Path> caFile() {
    return ready.get("ca_file").optionalText().map(Path::of);
  }

  /** Returns the schema registry's address, for a cluster with {@link OttlaBuilder#registry}. */
  public Optional<String> registryUrl() {
    return ready.get("registry").optionalText();
  }

  /**
   * Ends the cluster and removes its data. Throws if the cluster failed, as by {@link
   * OttlaBuilder#failOn}. A second call does nothing.
   */
  public void stop() {
    process.stop();
  }

  /** The same as {@link #stop}. */
  @Override
  public void close() {
    stop();
  }

  /** Returns the last 50 lines of Ottla's log. */
  public String log() {
    return process.log();
  }

  /** Returns what clients did wrong since the start or the last reset, warnings first. */
  public List<Finding> findings() {
    return list(get(route("insights")), Finding::new);
  }

  /** Returns the findings and the end of the log, as text to show with a failed test. */
  public String report() {
    String findings;
    try {
      findings = findings().stream().map(Finding::toString).collect(joining("\n"));
    } catch (IllegalStateException failure) {
      findings = failure.getMessage();
    }
    return String.format(
        "Ottla's findings (%s):\n%s\nEnd of Ottla's log:\n%s",
        bootstrapServers(), findings.isEmpty() ? "no findings" : findings, log());
  }

  /** Makes matching requests fail, come late or lose their replies. Returns the fault's id. */
  public long addFault(Fault fault) {
    return post(route("faults"), fault.fields()).get("id").longValue();
  }

  /** Returns the faults, with how often each has fired. */
  public List<AddedFault> faults() {
    return list(get(route("faults")), AddedFault::new);
  }

  public void clearFault(long id) {
    call("DELETE", route("faults", id), null, Duration.ZERO);
  }

  public void clearFaults() {
    call("DELETE", route("faults"), null, Duration.ZERO);
  }

  /** Waits until any broker is up. */
  public void waitUntilReady() {
    waitUntilReady(WAIT_TIMEOUT);
  }

  public void waitUntilReady(Duration timeout) {
    waitFor(route("wait", "ready"), "", timeout);
  }

  /** Waits until the topic exists. */
  public void waitForTopic(String topic) {
    waitForTopic(topic, 0);
  }

  /** Waits until a {@code read_committed} consumer can read this many records of the topic. */
  public void waitForTopic(String topic, long records) {
    waitForTopic(topic, records, WAIT_TIMEOUT);
  }

  public void waitForTopic(String topic, long records, Duration timeout) {
    waitFor(route("wait", "topics", topic), "&records=" + records, timeout);
  }

  /** Waits until the group is stable with exactly this many members. */
  public void waitForMembers(String group, int members) {
    waitForMembers(group, members, WAIT_TIMEOUT);
  }

  public void waitForMembers(String group, int members, Duration timeout) {
    waitFor(route("wait", "groups", group), "&members=" + members, timeout);
  }

  /** Waits until the group has committed past the last record of each of its partitions. */
  public void waitUntilCaughtUp(String group) {
    waitUntilCaughtUp(group, WAIT_TIMEOUT);
  }

  public void waitUntilCaughtUp(String group, Duration timeout) {
    waitFor(route("wait", "groups", group), "&caught_up=true", timeout);
  }

  /** Returns every broker, up or down. */
  public List<Broker> brokers() {
    return list(get(route("brokers")), Broker::new);
  }

  /** Stops a broker in order: its partitions get other leaders first. */
  public void stopBroker(int broker) {
    post(route("brokers", broker, "stop"), Map.of());
  }

  /** Stops a broker abruptly: its sockets close, and only its files remain. */
  public void crashBroker(int broker) {
    post(route("brokers", broker, "crash"), Map.of());
  }

  /** Starts a broker that is down, and returns once it has caught up. */
  public void startBroker(int broker) {
    post(route("brokers", broker, "start"), Map.of());
  }

  /** Stops a broker from copying from leaders. It still serves clients. */
  public void stallBroker(int broker) {
    post(route("brokers", broker, "stall"), Map.of());
  }

  /** Lets a stalled broker copy again. */
  public void resumeBroker(int broker) {
    post(route("brokers", broker, "resume"), Map.of());
  }

  /** Makes a broker that is in the partition's ISR its leader. */
  public void lead(int broker, String topic, int partition) {
    post(route("brokers", broker, "lead"), Map.of("topic", topic, "partition", partition));
  }

  /** Expires the members whose connections have closed. Returns how many there were. */
  public int expireGroup(String group) {
    return post(route("groups", group, "expire"), Map.of()).get("expired").intValue();
  }

  /** Aborts an open transaction and fences its producer. Returns whether one was open. */
  public boolean expireTransaction(String transactionalId) {
    Json answer = post(route("transactions", transactionalId, "expire"), Map.of());
    return answer.get("expired").intValue() > 0;
  }

  /** Rolls the topic's segments, and runs retention and compaction now. */
  public void clean(String topic) {
    post(route("topics", topic, "clean"), Map.of());
  }

  /** Copies everything to a missing or empty directory, for {@link OttlaBuilder#restore}. */
  public void snapshot(Path directory) {
    post(route("snapshot"), Map.of("directory", directory.toAbsolutePath().toString()));
  }

  /** Deletes topics, groups, faults and findings, and restores the topics of the start. */
  public void reset() {
    post(route("reset"), Map.of("yes", true));
  }

  /** Creates a topic with the cluster's default partitions and replicas. */
  public void createTopic(String topic) {
    post(route("topics"), Map.of("name", topic));
  }

  public void createTopic(String topic, int partitions) {
    post(route("topics"), Map.of("name", topic, "partitions", partitions));
  }

  public void createTopic(String topic, int partitions, int replicas, Map<String, String> configs) {
    post(
        route("topics"),
        Map.of("name", topic, "partitions", partitions, "replicas", replicas, "configs", configs));
  }

  /** Writes to a topic that exists, with {@code acks=all}. Returns where each record went. */
  public List<Position> writeRecords(String topic, KafkaRecord... records) {
    return writeRecords(topic, List.of(records));
  }

  public List<Position> writeRecords(String topic, List<KafkaRecord> records) {
    var body = Map.of("records", records.stream().map(KafkaRecord::fields).collect(toList()));
    return list(post(route("topics", topic, "records"), body), Position::new);
  }

  /** Returns what a {@code read_committed} consumer can read now, by partition and then offset. */
  public List<KafkaRecord> readRecords(String topic) {
    return readTopic(topic, false);
  }

  /** Returns the records of one partition, from this offset on. */
  public List<KafkaRecord> readRecords(String topic, int partition, long offset) {
    return read(topic, partition, offset, endOffsets(topic).getOrDefault(partition, 0L), false);
  }

  /** Like {@link #readRecords}, but a key or value that has a schema is its data as JSON. */
  public List<KafkaRecord> readDecodedRecords(String topic) {
    return readTopic(topic, true);
  }

  public List<KafkaRecord> readDecodedRecords(String topic, int partition, long offset) {
    return read(topic, partition, offset, endOffsets(topic).getOrDefault(partition, 0L), true);
  }

  @Override
  public String toString() {
    return "Ottla at " + bootstrapServers() + " and " + url();
  }

  /** A partition that has no leader counts as empty here. Reading it then fails with the reason. */
  private Map<Integer, Long> endOffsets(String topic) {
    var ends = new LinkedHashMap<Integer, Long>();
    for (Json partition : get(route("topics", topic)).get("partitions").items()) {
      Json end = partition.get("end_offset");
      ends.put(partition.get("partition").intValue(), end.isNull() ? 0 : end.longValue());
    }
    return ends;
  }

  private List<KafkaRecord> readTopic(String topic, boolean decode) {
    var records = new ArrayList<KafkaRecord>();
    endOffsets(topic).forEach((index, end) -> records.addAll(read(topic, index, 0, end, decode)));
    return List.copyOf(records);
  }

  private List<KafkaRecord> read(
      String topic, int partition, long offset, long end, boolean decode) {
    String path = route("topics", topic, "partitions", partition, "records");
    var records = new ArrayList<KafkaRecord>();
    for (long start = offset; ; ) {
      Json page = get(path + "?limit=" + PAGE_RECORDS + "&offset=" + start + "&decode=" + decode);
      records.addAll(list(page.get("records"), KafkaRecord::read));
      long next = page.get("next_offset").longValue();
      // An open transaction stops the pages before the end.
      if (next <= start || next >= end) {
        return List.copyOf(records);
      }
      start = next;
    }
  }

  private void waitFor(String path, String condition, Duration timeout) {
    Objects.requireNonNull(timeout, "timeout");
    call("GET", path + "?timeout=" + Durations.text("timeout", timeout) + condition, null, timeout);
  }

  private Json get(String path) {
    return call("GET", path, null, Duration.ZERO);
  }

  private Json post(String path, Map<String, ?> body) {
    return call("POST", path, body, Duration.ZERO);
  }

  private Json call(String method, String path, Map<String, ?> body, Duration wait) {
    process.checkRunning();
    return api.call(method, path, body, wait);
  }

  private static <T> List<T> list(Json array, Function<Json, T> convert) {
    return array.items().stream().map(convert).collect(toUnmodifiableList());
  }
}
