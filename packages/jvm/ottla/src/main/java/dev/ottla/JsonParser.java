package dev.ottla;

import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Parses the JSON that Ottla writes, into the values that {@link Json} holds. */
final class JsonParser {
  private static final String ESCAPE_LETTERS = "\"\\/bfnrt";
  private static final String ESCAPED_CHARACTERS = "\"\\/\b\f\n\r\t";

  private final String text;
  private int position;

  private JsonParser(String text) {
    this.text = text;
  }

  static Object parse(String text) {
    var parser = new JsonParser(text);
    try {
      return parser.value();
    } catch (IndexOutOfBoundsException | NumberFormatException cause) {
      throw parser.malformed(cause);
    }
  }

  private Object value() {
    if (accept("{")) {
      return object();
    } else if (accept("[")) {
      return array();
    } else if (accept("\"")) {
      return string();
    } else if (accept("true")) {
      return true;
    } else if (accept("false")) {
      return false;
    }
    return accept("null") ? null : number();
  }

  private Map<String, Object> object() {
    var fields = new LinkedHashMap<String, Object>();
    while (!accept("}")) {
      expect(fields.isEmpty() ? "" : ",");
      expect("\"");
      String name = string();
      expect(":");
      fields.put(name, value());
    }
    return fields;
  }

  private List<Object> array() {
    var items = new ArrayList<Object>();
    while (!accept("]")) {
      expect(items.isEmpty() ? "" : ",");
      items.add(value());
    }
    return items;
  }

  private String string() {
    var content = new StringBuilder();
    for (char next = text.charAt(position++); next != '"'; next = text.charAt(position++)) {
      content.append(next == '\\' ? escaped() : next);
    }
    return content.toString();
  }

  private char escaped() {
    char letter = text.charAt(position++);
    if (letter != 'u') {
      return ESCAPED_CHARACTERS.charAt(ESCAPE_LETTERS.indexOf(letter));
    }
    position += 4;
    return (char) Integer.parseInt(text, position - 4, position, 16);
  }

  private Object number() {
    int start = position;
    while (position < text.length() && "+-.0123456789eE".indexOf(text.charAt(position)) >= 0) {
      position++;
    }
    // A record's data may have numbers that neither a long nor a double holds.
    var number = new BigDecimal(text.substring(start, position));
    if (number.scale() == 0 && number.unscaledValue().bitLength() < Long.SIZE) {
      return number.longValue();
    }
    return number;
  }

  /** Skips white space, and then the token if it comes next. */
  private boolean accept(String token) {
    while (position < text.length() && text.charAt(position) <= ' ') {
      position++;
    }
    boolean found = text.startsWith(token, position);
    position += found ? token.length() : 0;
    return found;
  }

  private void expect(String token) {
    if (!accept(token)) {
      throw malformed(null);
    }
  }

  private IllegalStateException malformed(RuntimeException cause) {
    return new IllegalStateException("ottla: its answer is not JSON, at offset " + position, cause);
  }
}
