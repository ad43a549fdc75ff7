package dev.ottla.spring;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import dev.ottla.Broker;
import dev.ottla.KafkaRecord;
import dev.ottla.Ottla;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.Environment;
import org.springframework.kafka.test.EmbeddedKafkaBroker;
import org.springframework.test.context.TestPropertySource;
import org.springframework.test.context.junit.jupiter.SpringJUnitConfig;

@SpringJUnitConfig
@TestPropertySource(properties = {"topic=orders", "rack=north", "partitions=5"})
@EmbeddedOttla(
    value = 2,
    topics = "${topic}",
    brokerProperties = "num.partitions=${partitions}",
    brokerPropertiesLocation = "classpath:broker.properties",
    registry = true,
    bootstrapServersProperty = "my.servers")
class WithContextTest {
  @Autowired EmbeddedKafkaBroker embeddedKafka;
  @Autowired Ottla kafka;

  @Configuration
  static class Empty {}

  @Test
  void placeholdersAreResolvedAndAttributesOverrideTheFile() {
    kafka.createTopic("defaults");

    assertEquals(Set.of("orders"), embeddedKafka.getTopics());
    assertEquals("north", kafka.brokers().get(0).rack().orElseThrow());
    assertEquals(2 * 2 + 5, kafka.brokers().stream().mapToInt(Broker::replicas).sum());
    assertEquals(List.of(0, 1), kafka.brokers().stream().map(Broker::id).toList());
  }

  @Test
  void theContextKeepsItsAddressesWhenAnotherClusterStarts(@Autowired Environment environment) {
    var other = new EmbeddedOttlaBroker(1, 1).brokerListProperty("my.servers");
    other.afterPropertiesSet();
    try {
      assertEquals(other.getBrokersAsString(), System.getProperty("my.servers"));
      assertEquals(kafka.bootstrapServers(), environment.getProperty("my.servers"));
      assertEquals(
          kafka.bootstrapServers(), environment.getProperty("spring.embedded.kafka.brokers"));
    } finally {
      other.destroy();
    }
  }

  @Test
  void serializersGetTheRegistry(@Autowired Environment environment) {
    assertEquals(
        kafka.registryUrl().orElseThrow(),
        environment.getProperty("spring.kafka.properties.schema.registry.url"));
  }

  @Nested
  class Inner {
    @Test
    void sharesTheCluster(@Autowired Ottla own) {
      assertSame(kafka, own);
      assertEquals(1, own.writeRecords("orders", KafkaRecord.of("a")).size());
    }
  }
}
