package dev.ottla;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toList;

import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * A record to write, or one that was read. Its key and its value may be null, and text is UTF-8. As
 * in Kafka's clients, a partition, offset or timestamp that it does not have is -1. The methods
 * whose names begin with {@code with} return a copy.
 */
public final class KafkaRecord {
  private static final int NONE = -1;

  private final Content key;
  private final Content value;
  private final List<Header> headers;
  private final int partition;
  private final long offset;
  private final long timestamp;

  /** One header of a record. Its value may be null. */
  public static final class Header {
    private final String key;
    private final byte[] value;

    private Header(String key, byte[] value) {
      this.key = requireNonNull(key, "a header's key");
      this.value = value;
    }

    public String key() {
      return key;
    }

    public String value() {
      return text(value);
    }

    public byte[] valueBytes() {
      return copy(value);
    }

    @Override
    public String toString() {
      return key + "=" + value();
    }

    private Map<String, Object> fields() {
      var fields = new HashMap<String, Object>(Map.of("key", key));
      encode(fields, "value", value);
      return fields;
    }
  }

  /** A key or a value. Each field may be null. With a schema, the bytes are JSON. */
  private static final class Content {
    final byte[] bytes;
    final Schema schema;
    final String error;

    Content(byte[] bytes, Schema schema, String error) {
      this.bytes = bytes;
      this.schema = schema;
      this.error = error;
    }

    static Content of(byte[] bytes) {
      return new Content(copy(bytes), null, null);
    }

    static Content read(Json record, String name) {
      Json schema = record.get(name + "_schema");
      return schema.isNull()
          ? new Content(decode(record, name), null, record.get(name + "_error").text())
          : new Content(bytes(record.get(name).toString()), Schema.read(schema), null);
    }

    Content with(Schema schema) {
      return new Content(bytes, requireNonNull(schema, "schema"), null);
    }

    void write(Map<String, Object> record, String name) {
      encode(record, name, bytes);
      record.put(name + "_schema", schema == null ? null : schema.fields());
    }
  }

  private KafkaRecord(
      Content key,
      Content value,
      List<Header> headers,
      int partition,
      long offset,
      long timestamp) {
    this.key = key;
    this.value = value;
    this.headers = List.copyOf(headers);
    this.partition = partition;
    this.offset = offset;
    this.timestamp = timestamp;
  }

  /** Returns a record without a key. */
  public static KafkaRecord of(String value) {
    return of(null, value);
  }

  public static KafkaRecord of(String key, String value) {
    return ofBytes(bytes(key), bytes(value));
  }

  public static KafkaRecord ofBytes(byte[] key, byte[] value) {
    return new KafkaRecord(Content.of(key), Content.of(value), List.of(), NONE, NONE, NONE);
  }

  /** Without this, a record goes where Kafka's Java client would put its key. */
  public KafkaRecord withPartition(int partition) {
    return new KafkaRecord(key, value, headers, partition, offset, timestamp);
  }

  /** Sets the milliseconds since 1970. The default is the time of the write. */
  public KafkaRecord withTimestamp(long timestamp) {
    return new KafkaRecord(key, value, headers, partition, offset, timestamp);
  }

  /** Takes the key as JSON, and writes it as this schema's serializer would. */
  public KafkaRecord withKeySchema(Schema schema) {
    return new KafkaRecord(key.with(schema), value, headers, partition, offset, timestamp);
  }

  /** Takes the value as JSON, and writes it as this schema's serializer would. */
  public KafkaRecord withValueSchema(Schema schema) {
    return new KafkaRecord(key, value.with(schema), headers, partition, offset, timestamp);
  }

  public KafkaRecord withHeader(String name, String text) {
    return withHeaderBytes(name, bytes(text));
  }

  public KafkaRecord withHeaderBytes(String name, byte[] bytes) {
    var more = new ArrayList<>(headers);
    more.add(new Header(name, copy(bytes)));
    return new KafkaRecord(key, value, more, partition, offset, timestamp);
  }

  public String key() {
    return text(key.bytes);
  }

  public String value() {
    return text(value.bytes);
  }

  public byte[] keyBytes() {
    return copy(key.bytes);
  }

  public byte[] valueBytes() {
    return copy(value.bytes);
  }

  /** Returns the key's schema. With one, the key is JSON. */
  public Optional<Schema> keySchema() {
    return Optional.ofNullable(key.schema);
  }

  /** Returns the value's schema. With one, the value is JSON. */
  public Optional<Schema> valueSchema() {
    return Optional.ofNullable(value.schema);
  }

  /** Returns why {@link Ottla#readDecodedRecords} left a key that names a schema as bytes. */
  public Optional<String> keyError() {
    return Optional.ofNullable(key.error);
  }

  /** Returns why {@link Ottla#readDecodedRecords} left a value that names a schema as bytes. */
  public Optional<String> valueError() {
    return Optional.ofNullable(value.error);
  }

  public List<Header> headers() {
    return headers;
  }

  public int partition() {
    return partition;
  }

  public long offset() {
    return offset;
  }

  public long timestamp() {
    return timestamp;
  }

  @Override
  public String toString() {
    return String.format(
        "KafkaRecord(partition=%s, offset=%s, key=%s, value=%s, headers=%s)",
        partition, offset, key(), value(), headers);
  }

  static KafkaRecord read(Json json) {
    var headers = new ArrayList<Header>();
    for (Json header : json.get("headers").items()) {
      headers.add(new Header(text(decode(header, "key")), decode(header, "value")));
    }
    return new KafkaRecord(
        Content.read(json, "key"),
        Content.read(json, "value"),
        headers,
        json.get("partition").intValue(),
        json.get("offset").longValue(),
        json.get("timestamp").isNull() ? NONE : json.get("timestamp").longValue());
  }

  /** Returns the record as the HTTP API takes it. */
  Map<String, Object> fields() {
    var fields = new HashMap<String, Object>();
    key.write(fields, "key");
    value.write(fields, "value");
    fields.put("headers", headers.stream().map(Header::fields).collect(toList()));
    fields.put("partition", partition == NONE ? null : partition);
    fields.put("timestamp", timestamp == NONE ? null : timestamp);
    return fields;
  }

  private static void encode(Map<String, Object> fields, String name, byte[] bytes) {
    if (bytes == null) {
      fields.put(name, null);
    } else {
      fields.put(name + "_base64", Base64.getEncoder().encodeToString(bytes));
    }
  }

  private static byte[] decode(Json json, String name) {
    Json base64 = json.get(name + "_base64");
    return base64.isNull()
        ? bytes(json.get(name).text())
        : Base64.getDecoder().decode(base64.text());
  }

  private static byte[] bytes(String text) {
    return text == null ? null : text.getBytes(UTF_8);
  }

  private static String text(byte[] bytes) {
    return bytes == null ? null : new String(bytes, UTF_8);
  }

  private static byte[] copy(byte[] bytes) {
    return bytes == null ? null : bytes.clone();
  }
}
