package dev.ottla.junit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;
import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;

import dev.ottla.KafkaRecord;
import dev.ottla.Ottla;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.Timeout;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.junit.platform.launcher.listeners.SummaryGeneratingListener;
import org.junit.platform.launcher.listeners.TestExecutionSummary;

/** Runs each of the example classes at the end, and checks which clusters it was given. */
class OttlaExtensionTest {
  private static final Set<Ottla> SEEN = new HashSet<>();

  @AfterEach
  void everyClusterHasBeenStopped() {
    SEEN.forEach(cluster -> assertThrows(IllegalStateException.class, cluster::brokers));
    SEEN.clear();
  }

  @Test
  void eachTestGetsANewCluster() {
    assertPasses(3, ForEachTest.class);
    assertEquals(3, SEEN.size());
  }

  @Test
  void aStaticFieldSharesOneClusterExceptWithAnAnnotatedMethod() {
    assertPasses(3, ForTheClass.class);
    assertEquals(2, SEEN.size());
  }

  @Test
  void oneInstanceForTheClassHasItsFieldInBeforeAll() {
    assertPasses(2, OneInstance.class);
    assertEquals(1, SEEN.size());
  }

  @Test
  void aFailedStartFailsTheTestWithOttlasLine() {
    String message = run(BadTopic.class).getFailures().get(0).getException().getMessage();
    assertTrue(message.contains("ottla: cannot create the topic"), message);
  }

  @Test
  void strictKafkaVersionAndRegistryReachTheProgram() {
    TestExecutionSummary summary = run(OtherRelease.class);

    assertEquals(1, summary.getTestsSucceededCount());
    var failures = summary.getFailures().stream().map(failure -> failure.getException().toString());
    String messages = failures.collect(joining());
    assertTrue(messages.contains("ottla: invalid value '2.8'"), messages);
    assertTrue(messages.contains("'--strict' cannot be used multiple times"), messages);
  }

  @Test
  void aFindingInFailOnFailsATestThatPassed() {
    Throwable failure = run(FailsOnFinding.class).getFailures().get(0).getException();
    String messages = failure + " " + failure.getCause();
    assertTrue(messages.contains("ottla: failed by --fail-on hot-partition"), messages);
  }

  @Test
  void aFailedTestPrintsTheFindingsAndTheLog() {
    var printed = new ByteArrayOutputStream();
    PrintStream original = System.err;
    System.setErr(new PrintStream(printed, true, UTF_8));
    try {
      assertEquals(1, run(Failing.class).getTestsFailedCount());
    } finally {
      System.setErr(original);
    }
    String report = printed.toString(UTF_8);
    assertTrue(report.matches("(?s).*\nnote hot-partition: .*End of Ottla's log:.*"), report);
  }

  private static void assertPasses(int tests, Class<?> example) {
    TestExecutionSummary summary = run(example);
    summary.getFailures().forEach(failure -> fail(failure.getException()));
    assertEquals(tests, summary.getTestsSucceededCount());
  }

  private static TestExecutionSummary run(Class<?> example) {
    var listener = new SummaryGeneratingListener();
    var request = LauncherDiscoveryRequestBuilder.request().selectors(selectClass(example));
    LauncherFactory.create().execute(request.build(), listener);
    return listener.getSummary();
  }

  private static void overloadOnePartition(Ottla kafka) {
    kafka.writeRecords("orders", Collections.nCopies(600, KafkaRecord.of("one key", "a")));
  }

  @OttlaTest(brokers = 2, topics = "orders", set = "node.id=5")
  static class ForEachTest {
    Ottla field;

    @BeforeEach
    void write(Ottla kafka) {
      SEEN.add(kafka);
      kafka.writeRecords("orders", KafkaRecord.of("a"));
    }

    @RepeatedTest(2)
    void reads(Ottla kafka) {
      assertSame(field, kafka);
      assertEquals(1, kafka.readRecords("orders").size());
      assertEquals(6, kafka.brokers().get(1).id());
    }

    @Nested
    class Inner {
      @Test
      void sharesWithTheOuterInstance(Ottla kafka) {
        assertSame(field, kafka);
      }
    }
  }

  @OttlaTest
  static class ForTheClass {
    static Ottla shared;

    @RepeatedTest(2)
    void shares(Ottla kafka) {
      SEEN.add(kafka);
      assertSame(shared, kafka);
    }

    @Test
    @OttlaTest(tls = true, saslUsers = "ann:secret")
    void hasItsOwn(Ottla kafka) {
      SEEN.add(kafka);
      assertNotSame(shared, kafka);
      assertTrue(kafka.caFile().isPresent() && kafka.token().isPresent());
    }
  }

  @OttlaTest
  @TestInstance(TestInstance.Lifecycle.PER_CLASS)
  static class OneInstance {
    Ottla kafka;

    @BeforeAll
    void create() {
      kafka.createTopic("orders", 2);
    }

    @RepeatedTest(2)
    void reads() {
      SEEN.add(kafka);
      assertEquals(List.of(), kafka.readRecords("orders", 1, 0));
    }
  }

  static class BadTopic {
    @Test
    @OttlaTest(topics = "orders:1:2")
    void isNotRun(Ottla kafka) {
      SEEN.add(kafka);
    }
  }

  static class OtherRelease {
    @Test
    @OttlaTest(strict = true, kafkaVersion = "3.9", registry = true)
    void starts(Ottla kafka) {
      assertTrue(kafka.registryUrl().isPresent());
      SEEN.add(kafka);
    }

    @Test
    @OttlaTest(kafkaVersion = "2.8")
    void hasAnUnknownVersion(Ottla kafka) {
      SEEN.add(kafka);
    }

    @Test
    @OttlaTest(strict = true, args = "--strict")
    void isStrictTwice(Ottla kafka) {
      SEEN.add(kafka);
    }
  }

  @OttlaTest(topics = "orders:4", failOn = "hot-partition")
  static class FailsOnFinding {
    @Test
    void passes(Ottla kafka) {
      overloadOnePartition(kafka);
    }
  }

  @OttlaTest(topics = "orders:4")
  static class Failing {
    @Test
    @Timeout(60)
    void fails(Ottla kafka) throws InterruptedException {
      SEEN.add(kafka);
      overloadOnePartition(kafka);
      // Ottla looks for hot partitions from time to time.
      while (kafka.findings().isEmpty()) {
        Thread.sleep(20);
      }
      fail("on purpose");
    }
  }
}
