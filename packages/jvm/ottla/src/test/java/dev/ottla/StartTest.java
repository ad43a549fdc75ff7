package dev.ottla;

import static dev.ottla.Failures.assertFails;
import static dev.ottla.Failures.assertRejects;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StartTest {
  @Test
  void aStoppedClusterClosesItsPortAndSaysSo() throws IOException {
    var kafka = Ottla.builder().start();
    var address = URI.create("kafka://" + kafka.bootstrapServers());
    new Socket(address.getHost(), address.getPort()).close();

    kafka.stop();
    kafka.stop();

    assertThrows(ConnectException.class, () -> new Socket(address.getHost(), address.getPort()));
    assertFails("has been stopped", kafka::reset);
  }

  @Test
  void anInterruptedThreadStopsItsCluster() {
    var kafka = Ottla.builder().start();
    Thread.currentThread().interrupt();

    kafka.stop();

    assertTrue(Thread.interrupted());
    assertEquals(0, ProcessHandle.current().children().filter(ProcessHandle::isAlive).count());
  }

  @Test
  void aClusterThatWasKilledIsReported() {
    var kafka = Ottla.builder().start();
    var child = ProcessHandle.current().children().findAny().orElseThrow();
    child.destroyForcibly();

    assertFails("exited with status", kafka::stop);
  }

  @Test
  void theRunnersVariablesChangeNothing() {
    assertEquals("2", System.getenv("OTTLA_BROKERS"), "pom.xml sets it");
    try (var kafka = Ottla.builder().start()) {
      assertEquals(1, kafka.brokers().size());
    }
  }

  @Test
  void aFailedStartHasOttlasOwnLine() throws IOException {
    assertFails("Start more with --brokers", Ottla.builder().topic("orders:1:5")::start);
    assertFails("unexpected argument '--bogus'", Ottla.builder().args("--bogus")::start);
    try (var taken = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      String address = "127.0.0.1:" + taken.getLocalPort();
      assertFails(address, Ottla.builder().listen(address)::start);
      assertFails(address, Ottla.builder().set("listeners", "PLAINTEXT://" + address)::start);
      assertFails(
          address, Ottla.builder().args("--set", "listeners=PLAINTEXT://" + address)::start);
    }
  }

  @Test
  void aProgramThatNeverGetsReadyTimesOut() {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    var silent =
        List.of(java, "-cp", System.getProperty("java.class.path"), Silent.class.getName());

    assertFails(
        "not ready within 50 ms: raise startTimeout",
        () -> new ClusterProcess(silent, List.of(), Duration.ofMillis(50)));
    ProcessHandle.current().children().forEach(child -> child.onExit().join());
  }

  @Test
  void badOptionsAreNamed() {
    assertRejects("\"a=b\"", () -> Ottla.builder().set("a=b", "c"));
    assertRejects("\"a:b\"", () -> Ottla.builder().saslUser("a:b", "c"));
    assertRejects("startTimeout", () -> Ottla.builder().startTimeout(Duration.ofDays(2)));
    assertRejects("--http off", Ottla.builder().args("--http", "off")::start);
    assertRejects("LC_ALL", () -> Arguments.checkEncoding(List.of("--set=a=ü"), US_ASCII));
  }

  @Test
  void optionsReachTheProgramAsTheyWereWritten() {
    String rack = "a \"b\\\" $c %d% 'e'";
    try (var kafka = Ottla.builder().brokers(3).brokers(1).set("broker.rack", rack).start()) {
      assertEquals(1, kafka.brokers().size());
      assertEquals(rack, kafka.brokers().get(0).rack().orElseThrow());
    }
    assertEquals("a\\\"b\\\\\\\"c\\d", Arguments.escapeQuotes("a\"b\\\"c\\d"));
  }

  @Test
  void aStrictClusterOfAnotherReleaseStarts() {
    try (var kafka = Ottla.builder().strict().kafkaVersion("3.9").start()) {
      assertEquals("running", kafka.brokers().get(0).state());
    }
    assertFails("ottla: invalid value '2.8'", Ottla.builder().kafkaVersion("2.8")::start);
    assertFails("'--strict' cannot be used", Ottla.builder().strict().args("--strict")::start);
  }

  @Test
  void aSecuredClusterIsControlledWithItsToken() throws IOException {
    try (var kafka = Ottla.builder().saslUser("ann", "se:cret").tls().start()) {
      assertTrue(kafka.token().isPresent());
      assertTrue(Files.readString(kafka.caFile().orElseThrow()).contains("BEGIN CERTIFICATE"));
      assertEquals("running", kafka.brokers().get(0).state());
    }
  }

  @Test
  void dataOutlivesTheClusterInADataDirectoryAndInASnapshot(@TempDir Path folder) {
    Path data = folder.resolve("the data");
    Path snapshot = folder.resolve("the snapshot");
    try (var kafka = Ottla.builder().dataDir(data).topic("orders").start()) {
      kafka.writeRecords("orders", KafkaRecord.of("kept"));
      kafka.snapshot(snapshot);
    }

    for (var builder : List.of(Ottla.builder().dataDir(data), Ottla.builder().restore(snapshot))) {
      try (var kafka = builder.start()) {
        assertEquals("kept", kafka.readRecords("orders").get(0).value());
      }
    }
  }

  /** Prints nothing, and ends when its input does. */
  static final class Silent {
    private Silent() {}

    public static void main(String[] args) throws IOException {
      System.exit(System.in.readAllBytes().length);
    }
  }
}
