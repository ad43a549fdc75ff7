package dev.ottla;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.Map;
import java.util.TreeMap;

/**
 * What happens to which requests, and how often: the flags of {@code ottla fault add}. A request
 * must match everything that is given. A fault fires once by default. Each method returns a copy.
 *
 * <pre>{@code
 * kafka.addFault(Fault.error("NOT_ENOUGH_REPLICAS").api("Produce").topic("orders").times(3));
 * }</pre>
 */
public final class Fault {
  private static final Fault EMPTY = new Fault(Map.of());

  private final Map<String, Object> fields;

  private Fault(Map<String, Object> fields) {
    this.fields = fields;
  }

  /**
   * Answers with this Kafka error, or for the registry with a status such as {@code "503"}. The
   * request has no effect, unless it is {@link #applied}.
   */
  public static Fault error(String name) {
    return EMPTY.with("error", name);
  }

  /** Delays the request, and so also the later requests on its connection. */
  public static Fault delay(Duration delay) {
    return EMPTY.with("delay", Durations.text("delay", delay));
  }

  /** Closes the connection before the request takes effect. */
  public static Fault disconnect() {
    return EMPTY.with("disconnect", true);
  }

  /** Lets the request take effect, and then closes the connection. */
  public static Fault loseReply() {
    return EMPTY.with("lose_reply", true);
  }

  /** Matches one API by Kafka's name, such as {@code Produce}, or one of the registry. */
  public Fault api(String name) {
    return with("api", name);
  }

  public Fault topic(String name) {
    return with("topic", name);
  }

  public Fault partition(int partition) {
    return with("partition", partition);
  }

  public Fault group(String id) {
    return with("group", id);
  }

  public Fault clientId(String id) {
    return with("client_id", id);
  }

  public Fault broker(int id) {
    return with("broker", id);
  }

  /** Lets the request take effect before it gets its {@link #error}. */
  public Fault applied() {
    return with("applied", true);
  }

  public Fault times(long count) {
    return with("times", count);
  }

  /** Fires on every matching request, until it is cleared. */
  public Fault always() {
    return with("always", true);
  }

  /** Fires on each matching request with this probability, until it is cleared. */
  public Fault probability(double probability) {
    if (!Double.isFinite(probability)) {
      throw new IllegalArgumentException("ottla: a probability cannot be " + probability);
    }
    return with("probability", probability);
  }

  @Override
  public String toString() {
    return Json.write(fields);
  }

  /** Leaves out the fields that are not set, which Ottla gives as null or false. */
  static Fault read(Json json) {
    var fields = new TreeMap<String, Object>();
    json.fields().forEach((name, value) -> fields.put((String) name, value));
    fields.values().removeIf(value -> value == null || value.equals(false));
    return new Fault(fields);
  }

  Map<String, Object> fields() {
    return fields;
  }

  private Fault with(String name, Object value) {
    var copy = new TreeMap<>(fields);
    copy.put(name, requireNonNull(value, name));
    return new Fault(copy);
  }
}
