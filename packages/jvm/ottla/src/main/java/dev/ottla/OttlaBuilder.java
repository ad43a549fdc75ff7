package dev.ottla;

import static java.util.Objects.requireNonNull;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The options of a cluster, which are the flags of {@code ottla serve}. Ottla checks their values
 * at {@link #start}. Of two calls that set the same thing, the later wins.
 */
public final class OttlaBuilder {
  private final Map<String, String> singleFlags = new LinkedHashMap<>();
  private final List<String> repeatedFlags = new ArrayList<>();
  private Duration startTimeout = Duration.ofSeconds(60);

  OttlaBuilder() {}

  public OttlaBuilder brokers(int count) {
    return single("--brokers", count);
  }

  /** Adds a topic, written as {@code NAME[:PARTITIONS[:REPLICAS[:KEY=VALUE,...]]]}. */
  public OttlaBuilder topic(String spec) {
    return repeated("--topic", spec);
  }

  /** Sets a broker property, by Kafka's name. */
  public OttlaBuilder set(String property, Object value) {
    return pair("--set", property, "=", value);
  }

  /** Reads broker properties from a Kafka {@code server.properties}. */
  public OttlaBuilder config(Path file) {
    return single("--config", file);
  }

  /**
   * Sets the first broker's {@code HOST:PORT}. Each further broker adds one to the port. The
   * default is free ports of 127.0.0.1, unless {@link #set} has given {@code listeners}.
   */
  public OttlaBuilder listen(String address) {
    return single("--listen", address);
  }

  /** Sets the {@code HOST:PORT} to which clients are told to connect. */
  public OttlaBuilder advertise(String address) {
    return single("--advertise", address);
  }

  /** Keeps the data in this directory, where it outlives the cluster. */
  public OttlaBuilder dataDir(Path directory) {
    return single("--data-dir", directory);
  }

  /** Adds a user of PLAIN and SCRAM, and turns SASL on. */
  public OttlaBuilder saslUser(String name, String password) {
    return pair("--sasl-user", name, ":", password);
  }

  /** Turns TLS on. Clients must trust {@link Ottla#caFile}. */
  public OttlaBuilder tls() {
    return toggle("--tls");
  }

  /** Serves a schema registry, at {@link Ottla#registryUrl}. */
  public OttlaBuilder registry() {
    return single("--registry", "127.0.0.1:0");
  }

  /** Starts from a copy of what {@link Ottla#snapshot} wrote. */
  public OttlaBuilder restore(Path snapshot) {
    return single("--restore", snapshot);
  }

  /** Sets the release of Kafka to answer as, such as {@code "3.9"}. */
  public OttlaBuilder kafkaVersion(String version) {
    return single("--kafka-version", version);
  }

  /** Keeps Kafka's own timing, and loses every race that Kafka sometimes loses. */
  public OttlaBuilder strict() {
    return toggle("--strict");
  }

  /** Runs a repeatable schedule of faults that a correct application survives. */
  public OttlaBuilder chaos(long seed) {
    return single("--chaos", Long.toUnsignedString(seed));
  }

  /** Makes {@link Ottla#stop} throw if a finding of one of these kinds was reported. */
  public OttlaBuilder failOn(String... kinds) {
    for (String kind : kinds) {
      repeated("--fail-on", kind);
    }
    return this;
  }

  /** Adds any further flags. */
  public OttlaBuilder args(String... args) {
    repeatedFlags.addAll(List.of(args));
    return this;
  }

  /** Sets how long {@link #start} waits. The default is 60 s. */
  public OttlaBuilder startTimeout(Duration timeout) {
    startTimeout = Durations.check("startTimeout", timeout);
    return this;
  }

  /**
   * Starts a cluster, and returns once clients can connect. Each call starts another.
   *
   * @throws IllegalStateException with Ottla's reason, if it does not start
   */
  public Ottla start() {
    return new Ottla(new ClusterProcess(List.of(Program.find().toString()), flags(), startTimeout));
  }

  private List<String> flags() {
    var flags = new ArrayList<>(singleFlags.values());
    flags.addAll(repeatedFlags);
    // In args, a property may be a word of its own after --set.
    if (!has(flags, "--listen") && !has(flags, "--set=listeners") && !has(flags, "listeners")) {
      flags.add("--listen=127.0.0.1:0");
    }
    if (!has(flags, "--http")) {
      flags.add("--http=127.0.0.1:0");
    }
    if (!has(flags, "--data-dir") && !has(flags, "--ephemeral")) {
      flags.add("--ephemeral");
    }
    return flags;
  }

  private static boolean has(List<String> flags, String name) {
    return flags.stream().anyMatch(flag -> flag.equals(name) || flag.startsWith(name + "="));
  }

  private OttlaBuilder single(String flag, Object value) {
    singleFlags.put(flag, flag + "=" + requireNonNull(value, flag));
    return this;
  }

  private OttlaBuilder toggle(String flag) {
    singleFlags.put(flag, flag);
    return this;
  }

  private OttlaBuilder repeated(String flag, String value) {
    repeatedFlags.add(flag + "=" + requireNonNull(value, flag));
    return this;
  }

  private OttlaBuilder pair(String flag, String name, String separator, Object value) {
    if (name.contains(separator)) {
      throw new IllegalArgumentException(
          String.format("ottla: the name \"%s\" for %s may not hold '%s'", name, flag, separator));
    }
    return repeated(flag, name + separator + requireNonNull(value, name));
  }
}
