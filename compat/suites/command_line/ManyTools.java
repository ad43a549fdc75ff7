import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;

import org.apache.kafka.common.utils.Exit;

/**
 * Runs Kafka's tools one after another in one JVM. A request is a line of words in Base64: standard
 * input, the class, and its arguments. The answer is a line with the exit code and standard output.
 */
public class ManyTools {
    private static final class Exited extends Error {}

    public static void main(String[] ignored) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in));
        var answers = System.out;
        for (String line; (line = requests.readLine()) != null; ) {
            var words = Arrays.stream(line.split(" ", -1)).map(Base64.getDecoder()::decode).toList();
            var texts = words.stream().map(word -> new String(word, StandardCharsets.UTF_8)).toList();
            answers.println(run(words.get(0), texts.get(1), texts.subList(2, texts.size())));
        }
    }

    private static String run(byte[] input, String tool, List<String> arguments) throws Exception {
        var output = new ByteArrayOutputStream();
        System.setIn(new ByteArrayInputStream(input));
        System.setOut(new PrintStream(output, true, StandardCharsets.UTF_8));
        // A real process ends at its first exit. Here a tool may catch that, print more and exit again.
        var endings = new ArrayList<String>();
        Exit.Procedure end = (code, message) ->
            endings.add(code + " " + Base64.getEncoder().encodeToString(output.toByteArray()));
        Exit.setExitProcedure((code, message) -> {
            end.execute(code, message);
            throw new Exited();
        });
        var hooks = new ArrayList<Runnable>();
        Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));

        var main = Class.forName(tool).getMethod("main", String[].class);
        try {
            main.invoke(null, (Object) arguments.toArray(String[]::new));
            end.execute(0, null);
        } catch (ReflectiveOperationException uncaught) {
            if (endings.isEmpty()) {
                uncaught.getCause().printStackTrace();
            }
            end.execute(1, null);
        }
        hooks.forEach(Runnable::run);
        return endings.get(0);
    }
}
