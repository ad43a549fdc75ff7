package dev.ottla.spring;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.ottla.Ottla;
import java.io.IOException;
import java.lang.reflect.Method;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.springframework.beans.factory.BeanCreationException;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.kafka.test.context.EmbeddedKafka;
import org.springframework.test.context.ContextCustomizer;

class AttributesTest {
  @EmbeddedOttla(2)
  static class ByValue {}

  @EmbeddedOttla(count = 2)
  static class ByCount {}

  @EmbeddedOttla(brokerPropertiesLocation = "classpath:missing.properties")
  static class MissingFile {}

  @EmbeddedOttla(strict = true, kafkaVersion = "${unset.version:3.9}", args = "--topic=extra:3")
  static class OtherRelease {}

  @EmbeddedOttla(kafkaVersion = "2.8")
  static class UnknownRelease {}

  @EmbeddedOttla(strict = true, args = "--strict")
  static class StrictTwice {}

  @EmbeddedOttla(brokerProperties = "listeners=CONTROLLER://localhost:0,EXTERNAL://localhost:0")
  static class SpringsListeners {}

  @EmbeddedOttla
  @EmbeddedKafka
  static class Both {}

  @Test
  void everyAttributeOfEmbeddedKafkaIsThereWithItsDefault() throws NoSuchMethodException {
    for (Method theirs : EmbeddedKafka.class.getDeclaredMethods()) {
      Method ours = EmbeddedOttla.class.getMethod(theirs.getName());
      assertArrayEquals(
          new Object[] {theirs.getDefaultValue()},
          new Object[] {ours.getDefaultValue()},
          theirs.getName());
    }
  }

  @Test
  void equalAnnotationsShareAContext() {
    assertEquals(customizer(ByValue.class), customizer(ByCount.class));
    assertNotEquals(customizer(ByValue.class), customizer(MissingFile.class));
    assertNull(customizer(AttributesTest.class));
  }

  @Test
  void aContextThatFailsToLoadStopsItsCluster() {
    var context = new GenericApplicationContext();
    customizer(ByCount.class).customizeContext(context, null);
    Ottla kafka = context.getBeanFactory().getBean(Ottla.class);
    context.registerBean("broken", Runnable.class);

    assertThrows(BeanCreationException.class, context::refresh);

    assertFails("has been stopped", kafka::brokers);
  }

  @Test
  void strictKafkaVersionAndArgsReachTheProgram() {
    try (Ottla kafka = start(OtherRelease.class)) {
      assertEquals(3, kafka.brokers().get(0).replicas());
    }
    assertFails("ottla: invalid value '2.8'", () -> start(UnknownRelease.class));
    assertFails("'--strict' cannot be used multiple times", () -> start(StrictTwice.class));
  }

  @Test
  void listenersMayUseTheNamesThatSpringDefines() {
    try (Ottla kafka = start(SpringsListeners.class)) {
      assertEquals("running", kafka.brokers().get(0).state());
    }
  }

  @Test
  void fixedPortsMayBeInAnyOrderAndBesideFreeOnes() throws IOException {
    int high;
    int low;
    try (var one = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        var other = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      high = Math.max(one.getLocalPort(), other.getLocalPort());
      low = Math.min(one.getLocalPort(), other.getLocalPort());
    }
    var broker = new EmbeddedOttlaBroker(3, 1).kafkaPorts(high, low, 0);

    broker.afterPropertiesSet();

    try (Ottla kafka = broker.getOttla()) {
      String wanted = "127.0.0.1:" + high + ",127.0.0.1:" + low + ",127.0.0.1:";
      assertTrue(kafka.bootstrapServers().startsWith(wanted), kafka.bootstrapServers());
      assertEquals("127.0.0.1:" + low, kafka.brokers().get(1).address().orElseThrow());
    }
  }

  @Test
  void aFixedPortThatIsTakenIsNamedAndTheStartCanBeTriedAgain() throws IOException {
    var broker = new EmbeddedOttlaBroker(1, 1, "orders");
    try (var taken = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      broker.kafkaPorts(taken.getLocalPort());
      assertFails("127.0.0.1:" + taken.getLocalPort(), broker::afterPropertiesSet);

      broker.kafkaPorts(0).afterPropertiesSet();
    }

    try (Ottla kafka = broker.getOttla()) {
      assertEquals(1, kafka.brokers().get(0).replicas());
    }
  }

  @Test
  void badAttributesAreNamed() {
    assertFails("one for each of 2", () -> new EmbeddedOttlaBroker(2, 1).kafkaPorts(9092));
    assertFails("twice", new EmbeddedOttlaBroker(2, 1).kafkaPorts(9092, 9092)::afterPropertiesSet);
    assertFails("count", () -> new EmbeddedOttlaBroker(0, 1));
    assertFails("\"orders:3\"", () -> new EmbeddedOttlaBroker(1, 1, "orders:3"));
    assertFails("remove one", () -> customizer(Both.class));
    assertFails("missing.properties", () -> start(MissingFile.class));
  }

  private static Ottla start(Class<?> testClass) {
    var context = new GenericApplicationContext();
    customizer(testClass).customizeContext(context, null);
    return context.getBeanFactory().getBean(Ottla.class);
  }

  private static ContextCustomizer customizer(Class<?> testClass) {
    return new EmbeddedOttlaContextCustomizerFactory()
        .createContextCustomizer(testClass, List.of());
  }

  private static void assertFails(String part, Executable action) {
    String message = assertThrows(RuntimeException.class, action).getMessage();
    assertTrue(message.contains(part), message);
  }
}
