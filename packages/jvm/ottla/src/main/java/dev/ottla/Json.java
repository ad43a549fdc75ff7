package dev.ottla;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * A JSON value. The JDK has no JSON library, and the kit may bring none to its users' class path.
 * The value is a Map, List, String, Long, BigDecimal, Boolean or null.
 */
final class Json {
  private final Object value;

  private Json(Object value) {
    this.value = value;
  }

  static Json parse(String text) {
    return new Json(JsonParser.parse(text));
  }

  static String write(Object value) {
    if (value instanceof Map) {
      return ((Map<?, ?>) value)
          .entrySet().stream()
              .map(field -> write(field.getKey()) + ":" + write(field.getValue()))
              .collect(joining(",", "{", "}"));
    }
    if (value instanceof List) {
      return ((List<?>) value).stream().map(Json::write).collect(joining(",", "[", "]"));
    }
    return value instanceof String ? quote((String) value) : String.valueOf(value);
  }

  /** Returns a field of this object. One that is missing is null. */
  Json get(String field) {
    return new Json(fields().get(field));
  }

  Map<?, ?> fields() {
    return (Map<?, ?>) value;
  }

  List<Json> items() {
    return ((List<?>) value).stream().map(Json::new).collect(toList());
  }

  boolean isNull() {
    return value == null;
  }

  String text() {
    return (String) value;
  }

  Optional<String> optionalText() {
    return Optional.ofNullable(text());
  }

  long longValue() {
    return (Long) value;
  }

  int intValue() {
    return Math.toIntExact(longValue());
  }

  @Override
  public String toString() {
    return write(value);
  }

  private static String quote(String text) {
    var quoted = new StringBuilder("\"");
    for (int index = 0; index < text.length(); index++) {
      char character = text.charAt(index);
      if (character == '"' || character == '\\') {
        quoted.append('\\').append(character);
      } else if (character < ' ') {
        quoted.append(String.format("\\u%04x", (int) character));
      } else {
        quoted.append(character);
      }
    }
    return quoted.append('"').toString();
  }
}
