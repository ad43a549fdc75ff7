import java.io.*;
import java.net.Socket;
import java.nio.file.*;
import java.security.*;
import java.security.cert.*;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.*;
import javax.net.ssl.*;

/**
 * Reads the path of a certificate chain from each line. Prints whether Java's trust manager accepts the chain from a client,
 * and whether the broker does. The arguments are the broker's port, the trusted certificates and the key of every leaf.
 */
public class Verdicts {
    /** ApiVersions, version 0. */
    private static final byte[] REQUEST = {0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 1, 0, 0};

    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[0]);
        X509TrustManager trust = trustManager(certificates(arguments[1]));
        String encodedKey = Files.readString(Path.of(arguments[2])).replaceAll("-----.*", "");
        var keySpec = new PKCS8EncodedKeySpec(Base64.getMimeDecoder().decode(encodedKey));
        PrivateKey key = KeyFactory.getInstance("EC").generatePrivate(keySpec);
        for (String path : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            X509Certificate[] chain = certificates(path);
            SSLContext context = SSLContext.getInstance("TLSv1.3");
            context.init(new KeyManager[] {new FixedIdentity(key, chain)}, new TrustManager[] {trust}, null);
            System.out.println(accepts(trust, chain) + " " + isServed(context, port));
        }
    }

    private static boolean accepts(X509TrustManager trust, X509Certificate[] chain) {
        try {
            trust.checkClientTrusted(chain, "EC");
            return true;
        } catch (CertificateException refusal) {
            return false;
        }
    }

    private static boolean isServed(SSLContext context, int port) throws IOException {
        try (Socket socket = context.getSocketFactory().createSocket("localhost", port)) {
            try {
                socket.getOutputStream().write(REQUEST);
                return socket.getInputStream().read() >= 0;
            } catch (IOException refusal) {
                return false;
            }
        }
    }

    private static X509Certificate[] certificates(String path) throws Exception {
        try (InputStream file = new FileInputStream(path)) {
            return CertificateFactory.getInstance("X.509").generateCertificates(file).toArray(X509Certificate[]::new);
        }
    }

    private static X509TrustManager trustManager(X509Certificate[] trusted) throws Exception {
        KeyStore store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        for (X509Certificate certificate : trusted) {
            store.setCertificateEntry("entry " + store.size(), certificate);
        }
        TrustManagerFactory factory = TrustManagerFactory.getInstance("PKIX");
        factory.init(store);
        return (X509TrustManager) factory.getTrustManagers()[0];
    }

    /** Presents its chain whichever authorities the broker names. */
    private record FixedIdentity(PrivateKey key, X509Certificate[] chain) implements X509KeyManager {
        public String chooseClientAlias(String[] keyTypes, Principal[] issuers, Socket socket) {
            return Arrays.asList(keyTypes).contains("EC") ? "own" : null;
        }

        public X509Certificate[] getCertificateChain(String alias) { return chain; }
        public PrivateKey getPrivateKey(String alias) { return key; }
        public String[] getClientAliases(String keyType, Principal[] issuers) { return null; }
        public String[] getServerAliases(String keyType, Principal[] issuers) { return null; }
        public String chooseServerAlias(String keyType, Principal[] issuers, Socket socket) { return null; }
    }
}
