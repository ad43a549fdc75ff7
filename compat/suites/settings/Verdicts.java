import com.sun.security.auth.login.ConfigFile;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.Proxy;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import javax.security.auth.login.Configuration;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.AlterConfigsOptions;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.network.ListenerName;
import org.apache.kafka.common.security.JaasContext;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;

/**
 * Asks Kafka's own classes about settings. Each line of input is a command and its arguments,
 * separated by tabs. Each line of output is "ok", or the exception.
 */
public class Verdicts {
    private static final Map<String, Admin> ADMINS = new HashMap<>();
    /** The outcome of the command that started this thread. */
    private static final ThreadLocal<CompletableFuture<Void>> OUTCOME = new InheritableThreadLocal<>();
    private static volatile KafkaRaftServer server;

    public static void main(String[] arguments) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err);
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {});
        keepKafkaFromExiting();
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = commands.readLine()) != null; ) {
            try {
                obey(line.split("\t", -1));
                answers.println("ok");
            } catch (Throwable error) {
                while (error.getCause() != null) {
                    error = error.getCause();
                }
                answers.println(error.toString().replaceAll("\\R", " "));
            }
        }
        Runtime.getRuntime().halt(0);
    }

    private static void obey(String[] words) throws Exception {
        switch (words[0]) {
            case "config" -> config(words[1]);
            case "jaas" -> jaas(words[1], words[2]);
            case "start" -> within(words[1], () -> start(words[2]));
            case "use" -> within(words[1], () -> useCoordinators(words[2]));
            case "stop" -> within(words[1], Verdicts::stop);
            case "alter" -> alter(words[1], words[2], words[3]);
            default -> Runtime.getRuntime().halt(1);
        }
    }

    private static KafkaConfig config(String file) throws Exception {
        return KafkaConfig.fromProps(Utils.loadProps(file), false);
    }

    private static void jaas(String file, String listener) {
        Configuration.setConfiguration(new ConfigFile(Path.of(file).toUri()));
        JaasContext.loadServerContext(ListenerName.normalised(listener), "PLAIN", Map.of());
    }

    private static Void start(String file) throws Exception {
        String[] format = {"format", "--cluster-id", "b3R0bGEtY29tcGF0LWthZg", "--config", file};
        StorageTool.execute(format, new PrintStream(OutputStream.nullOutputStream()));
        server = new KafkaRaftServer(config(file), Time.SYSTEM);
        server.startup();
        return null;
    }

    private static Void stop() {
        KafkaRaftServer running = server;
        server = null;
        if (running != null) {
            running.shutdown();
        }
        return null;
    }

    /** Returns once the coordinators of a group and of a transaction have both answered. */
    private static Void useCoordinators(String bootstrap) throws Exception {
        try (Admin admin = connect(bootstrap)) {
            admin.listConsumerGroupOffsets("group").all().get();
            admin.fenceProducers(List.of("transaction")).all().get();
        }
        return null;
    }

    private static void alter(String bootstrap, String broker, String file) throws Exception {
        Properties changes = Utils.loadProps(file);
        Collection<AlterConfigOp> operations = changes.stringPropertyNames().stream()
                .map(name -> new ConfigEntry(name, changes.getProperty(name)))
                .map(entry -> new AlterConfigOp(entry, AlterConfigOp.OpType.SET))
                .toList();
        ConfigResource resource = new ConfigResource(ConfigResource.Type.BROKER, broker);
        AlterConfigsOptions options = new AlterConfigsOptions().validateOnly(true);
        Admin admin = ADMINS.computeIfAbsent(bootstrap, Verdicts::connect);
        admin.incrementalAlterConfigs(Map.of(resource, operations), options).all().get();
    }

    private static Admin connect(String bootstrap) {
        return Admin.create(Map.of("bootstrap.servers", bootstrap));
    }

    private static void within(String seconds, Callable<Void> work) throws Exception {
        CompletableFuture<Void> outcome = new CompletableFuture<>();
        OUTCOME.set(outcome);
        new Thread(() -> {
            try {
                outcome.complete(work.call());
            } catch (Throwable error) {
                outcome.completeExceptionally(error);
            }
        }).start();
        outcome.get(Long.parseLong(seconds), TimeUnit.SECONDS);
    }

    /** A fatal fault fails its command in place of ending this JVM. Kafka 4.4 has the class in another package. */
    private static void keepKafkaFromExiting() throws Exception {
        Class<?> exit;
        try {
            exit = Class.forName("org.apache.kafka.common.utils.Exit");
        } catch (ClassNotFoundException moved) {
            exit = Class.forName("org.apache.kafka.common.utils.internals.Exit");
        }
        Class<?> procedure = Class.forName(exit.getName() + "$Procedure");
        Object thrower = Proxy.newProxyInstance(exit.getClassLoader(), new Class<?>[] {procedure}, (self, method, given) -> {
            Exception exited = new IllegalStateException("Kafka would exit with " + given[0]);
            OUTCOME.get().completeExceptionally(exited);
            throw exited;
        });
        exit.getMethod("setExitProcedure", procedure).invoke(null, thrower);
        exit.getMethod("setHaltProcedure", procedure).invoke(null, thrower);
    }
}
