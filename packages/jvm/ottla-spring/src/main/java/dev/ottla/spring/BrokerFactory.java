package dev.ottla.spring;

import java.io.IOException;
import java.io.StringReader;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.function.UnaryOperator;
import org.springframework.core.io.DefaultResourceLoader;
import org.springframework.core.io.support.PropertiesLoaderUtils;
import org.springframework.util.StringUtils;

/** Starts the broker that an {@link EmbeddedOttla} describes. */
final class BrokerFactory {
  private BrokerFactory() {}

  /** The resolver replaces the placeholders in a text. */
  static EmbeddedOttlaBroker start(EmbeddedOttla options, UnaryOperator<String> resolver) {
    String[] topics = Arrays.stream(options.topics()).map(resolver).toArray(String[]::new);
    var broker = new EmbeddedOttlaBroker(options.count(), options.partitions(), topics);
    if (!Arrays.equals(options.ports(), new int[] {0})) {
      broker.kafkaPorts(options.ports());
    }
    if (StringUtils.hasText(options.bootstrapServersProperty())) {
      broker.brokerListProperty(options.bootstrapServersProperty());
    }
    if (StringUtils.hasText(options.brokerPropertiesLocation())) {
      String location = resolver.apply(options.brokerPropertiesLocation());
      broker.brokerProperties(toMap(load(location), resolver));
    }
    for (String line : options.brokerProperties()) {
      broker.brokerProperties(toMap(parse(resolver.apply(line)), UnaryOperator.identity()));
    }
    broker.kafkaVersion(resolver.apply(options.kafkaVersion()));
    if (options.strict()) {
      broker.strict();
    }
    if (options.registry()) {
      broker.registry();
    }
    broker.args(Arrays.stream(options.args()).map(resolver).toArray(String[]::new));
    broker.adminTimeout(options.adminTimeout()).afterPropertiesSet();
    return broker;
  }

  private static Properties load(String location) {
    try {
      return PropertiesLoaderUtils.loadProperties(
          new DefaultResourceLoader().getResource(location));
    } catch (IOException | IllegalArgumentException cause) {
      throw new IllegalStateException(
          "ottla: cannot read brokerPropertiesLocation " + location + ": " + cause.getMessage(),
          cause);
    }
  }

  private static Properties parse(String line) {
    var properties = new Properties();
    try {
      properties.load(new StringReader(line));
      return properties;
    } catch (IOException | IllegalArgumentException cause) {
      throw new IllegalStateException(
          "ottla: cannot read \"" + line + "\" in brokerProperties: " + cause.getMessage(), cause);
    }
  }

  private static Map<String, String> toMap(Properties properties, UnaryOperator<String> resolver) {
    var map = new HashMap<String, String>();
    properties.forEach((name, value) -> map.put((String) name, resolver.apply((String) value)));
    return map;
  }
}
