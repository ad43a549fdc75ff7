package dev.ottla;

import static java.util.Objects.requireNonNull;

import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.TreeMap;

/**
 * A schema of the registry: the one to write a key or value as, or the one that it was read with.
 * The methods whose names begin with {@code with} return a copy.
 */
public final class Schema {
  private final Map<String, Object> fields;

  private Schema(Map<String, Object> fields) {
    this.fields = fields;
  }

  /** The latest version of the subject {@code TOPIC-key} or {@code TOPIC-value}. */
  public static Schema ofTopic() {
    return new Schema(Map.of());
  }

  /** The latest version of this subject. */
  public static Schema ofSubject(String subject) {
    return ofTopic().with("subject", subject);
  }

  public static Schema ofId(int id) {
    return ofTopic().with("id", id);
  }

  /** A record with this schema names it in a header. */
  public static Schema ofGuid(String guid) {
    return ofTopic().with("guid", guid);
  }

  public Schema withVersion(int version) {
    return with("version", version);
  }

  /** Chooses a Protobuf message by its full name. The default is the schema's first. */
  public Schema withMessage(String name) {
    return with("message", name);
  }

  /** The schema of a record that was read has either an id or a {@link #guid}. */
  public OptionalInt id() {
    Number id = (Number) fields.get("id");
    return id == null ? OptionalInt.empty() : OptionalInt.of(id.intValue());
  }

  public Optional<String> guid() {
    return Optional.ofNullable((String) fields.get("guid"));
  }

  /** Returns {@code AVRO}, {@code PROTOBUF} or {@code JSON}, for a record that was read. */
  public Optional<String> type() {
    return Optional.ofNullable((String) fields.get("type"));
  }

  public Optional<String> message() {
    return Optional.ofNullable((String) fields.get("message"));
  }

  @Override
  public String toString() {
    return Json.write(fields);
  }

  static Schema read(Json json) {
    var fields = new TreeMap<String, Object>();
    json.fields().forEach((name, value) -> fields.put((String) name, value));
    return new Schema(fields);
  }

  Map<String, Object> fields() {
    return fields;
  }

  private Schema with(String name, Object value) {
    var copy = new TreeMap<>(fields);
    copy.put(name, requireNonNull(value, name));
    return new Schema(copy);
  }
}
