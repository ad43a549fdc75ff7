//! TLS: the CA that `--tls` generates, key stores, and client certificates.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, TopicName};
use rcgen::{CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, NameConstraints};
use rustix::process::Signal;
use rustls::version::{TLS12, TLS13};

use super::certificates::{Identity, authority, client, params};
use super::client::Client;
use crate::support::{FAILED, FREE_PORT, MISUSE, Server, WorkDir, assert_refused, call, run_to_exit};

const BASE: &str = "listeners=SSL://127.0.0.1:0\nconnection.failed.authentication.delay.ms=0";
const PEM: &str = "ssl.keystore.type=PEM\nssl.keystore.location=server.pem";
const TRUST: &str = "ssl.truststore.type=PEM\nssl.truststore.location=ca.pem";

/// A CA, and a working directory with a broker key that it issued, in each store format.
struct TlsFixture {
    ca: Identity,
    broker: Identity,
    home: WorkDir,
}

impl TlsFixture {
    fn new() -> Self {
        let ca = Identity::self_signed(authority("ca"));
        let broker = ca.issue_for_localhost();
        let pem = broker.certificate_pem() + &broker.key.serialize_pem();
        let home = WorkDir::new()
            .with_file("ca.pem", ca.certificate_pem())
            .with_file("saved.pem", format!("\u{feff}Bag Attributes\n{pem}").replace('\n', "\r\n"))
            .with_file("server.pem", pem)
            .with_file("encrypted.pem", broker.encrypted_key_pem("hunter2") + &broker.certificate_pem())
            .with_file("mismatched.pem", broker.key.serialize_pem() + &ca.certificate_pem())
            .with_file("server.jks", broker.jks("hunter2", "hunter3"))
            .with_file("server.p12", broker.pkcs12("hunter2"));
        Self { ca, broker, home }
    }

    fn command(&self, properties: &str) -> std::process::Command {
        fs::write(self.home.path("server.properties"), format!("{BASE}\n{properties}")).unwrap();
        self.home.ottla("--config server.properties --ephemeral")
    }

    fn serve(&self, properties: &str) -> Server {
        Server::start(self.command(properties).env("OTTLA_LOG", "trace"))
    }

    fn connect(&self, server: &Server, own: Option<&Identity>) -> [Client; 2] {
        [&TLS12, &TLS13]
            .map(|it| Client::tls(&server.bootstrap, "localhost", client(&self.ca.certificate_pem(), own, it)))
    }

    #[track_caller]
    fn is_served(&self, server: &Server, own: Option<&Identity>) -> bool {
        let [older, newer] = self.connect(server, own).each_mut().map(Client::is_served);
        assert_eq!(older, newer);
        newer
    }
}

fn stores(kind: &str, file: &str, password: &str) -> String {
    let store = |it| format!("ssl.{it}.type={kind}\nssl.{it}.location={file}\nssl.{it}.password={password}\n");
    ["keystore", "truststore"].map(store).concat()
}

fn local_client(server: &Server, host: &str, ca: &str) -> Client {
    Client::tls(server.bootstrap.rsplit(',').next().unwrap(), host, client(ca, None, &TLS13))
}

#[test]
fn the_flag_makes_an_authority_that_lasts_and_prints_the_clients_settings() {
    let home = WorkDir::new();
    let mut server = home.serve("--tls --sasl-user ann:hunter2 --ready-file ready");
    let file = fs::canonicalize(home.path(".ottla/tls/ca.pem")).unwrap().display().to_string();
    let ca = fs::read_to_string(&file).unwrap();
    assert!(fs::read_to_string(home.path("ready")).unwrap().contains(&format!("\"ca_file\":\"{file}\"")));
    assert!(local_client(&server, "127.0.0.1", &ca).plain("ann", "hunter2"));
    assert!(!local_client(&server, "127.0.0.1", &ca).is_served());
    assert_eq!(server.process.end_with(Signal::TERM), Some(0));
    let said = Vec::from_iter(std::iter::from_fn(|| server.process.line()));
    for line in ["security.protocol=SASL_SSL", &format!("ssl.ca.location={file}"), "sasl.username=ann"] {
        assert!(said.iter().any(|said| said.trim() == line), "{said:?}");
    }
    assert!(!said.concat().contains("hunter2"), "{said:?}");

    let server = home.serve("--tls --brokers 2 --advertise kafka.test:0");

    let served = ["localhost", "kafka.test", "other.test"].map(|host| local_client(&server, host, &ca).is_served());
    assert_eq!(served, [true, true, false]);
    let mode = |name| fs::metadata(home.path(".ottla/tls").join(name)).unwrap().permissions().mode() & 0o077;
    assert_eq!(["ca-key.pem", "server.pem"].map(mode), [0, 0]);
}

#[test]
fn a_snapshot_holds_no_key_of_the_authority() {
    let home = WorkDir::new();
    let _server = home.serve("--tls");

    assert_eq!(run_to_exit(home.ottla("snapshot").arg(home.path("copy"))).0, 0);

    assert!(home.path("copy/controller").exists() && !home.path("copy/tls").exists());
}

#[test]
fn an_authority_that_clients_could_not_use_stops_the_start_until_it_is_removed() {
    let home = WorkDir::new();
    home.serve("--tls").stop();
    let file = home.path(".ottla/tls/ca.pem");

    for content in ["junk".to_owned(), Identity::self_signed(authority("other")).certificate_pem()] {
        fs::write(&file, content).unwrap();
        assert_refused(&mut home.ottla(&format!("--tls --listen {FREE_PORT}")), FAILED, &["ca.pem", "remove it"]);
    }

    fs::remove_file(&file).unwrap();
    let server = home.serve("--tls");
    assert!(local_client(&server, "localhost", &fs::read_to_string(file).unwrap()).is_served());
}

#[test]
fn the_command_of_run_finds_the_authority() {
    let home = WorkDir::new();

    let (code, said) = run_to_exit(home.ottla("run -- sh -c").arg("cat \"$OTTLA_CA_FILE\"").env("OTTLA_TLS", "1"));

    assert!(code == 0 && said.starts_with("-----BEGIN CERTIFICATE-----"), "{said}");
}

#[test]
fn a_fetch_has_the_same_bytes_with_and_without_tls() {
    let home = WorkDir::new();
    let server = home.serve("--topic t:4");
    for (partition, size) in [(0, 10), (1, 700_000), (2, 65_536), (3, 10)] {
        let value = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(size));
        fs::write(home.path("value"), format!(r#"{{"partition":{partition},"value":"{value}"}}"#)).unwrap();
        let mut produce = home.ottla(&format!("produce --bootstrap-server {} --topic t --json", server.bootstrap));
        assert_eq!(run_to_exit(produce.stdin(fs::File::open(home.path("value")).unwrap())).0, 0);
    }
    let partition = |index| FetchPartition::default().with_partition(index).with_partition_max_bytes(i32::MAX);
    let topic =
        FetchTopic::default().with_topic(TopicName("t".into())).with_partitions((0..4).map(partition).collect());
    let fetch = FetchRequest::default().with_topics(vec![topic]);
    let plain = call(&server.bootstrap, 12, &fetch).responses;
    server.stop();

    let server = home.serve("--tls");
    let ca = fs::read_to_string(home.path(".ottla/tls/ca.pem")).unwrap();

    assert!(local_client(&server, "localhost", &ca).call(12, &fetch).unwrap().responses == plain);
    assert!(plain[0].partitions.iter().flat_map(|it| &it.records).map(|it| it.len()).sum::<usize>() > 765_556);
}

#[test]
fn stores_of_every_format_are_read() {
    let fixture = TlsFixture::new();
    let ann = fixture.ca.issue(params("ann"));
    let key_password = "listener.name.ssl.ssl.key.password=hunter3";
    let [key, chain, trusted] =
        [fixture.broker.key.serialize_pem(), fixture.broker.certificate_pem(), fixture.ca.certificate_pem()]
            .map(|pem| pem.replace('\n', " "));

    for stores in [
        format!("{PEM}\n{TRUST}"),
        format!("{PEM}\n{TRUST}\nssl.keystore.location=saved.pem"),
        format!("{PEM}\n{TRUST}\nssl.keystore.location=encrypted.pem\nssl.key.password=hunter2"),
        format!(
            "ssl.keystore.type=PEM\nssl.keystore.key={key}\nssl.keystore.certificate.chain={chain}\n\
             ssl.truststore.type=PEM\nssl.truststore.certificates={trusted}"
        ),
        stores("JKS", "server.jks", "hunter2") + key_password,
        stores("pkcs12", "server.jks", "hunter2") + key_password,
        stores("PKCS12", "server.p12", "hunter2"),
        stores("JKS", "server.p12", "hunter2"),
        format!("{PEM}\nssl.truststore.location=server.jks"),
    ] {
        let server = fixture.serve(&format!("{stores}\nssl.client.auth=required"));
        assert!(fixture.is_served(&server, Some(&ann)), "{stores}");
    }
}

#[test]
fn a_store_that_cannot_be_used_stops_the_start_with_its_name_and_the_cause() {
    let fixture = TlsFixture::new();
    let pem = |file| format!("{PEM}\nssl.keystore.location={file}");
    let mut jks = fixture.broker.jks("hunter2", "hunter3");
    fs::write(fixture.home.path("short.jks"), &jks[..100]).unwrap();
    let own = jks.windows(fixture.broker.chain[0].len()).position(|bytes| *bytes == *fixture.broker.chain[0]).unwrap();
    jks[own..own + 8].fill(0);
    fs::write(fixture.home.path("damaged.jks"), jks).unwrap();
    for (properties, words) in [
        (String::new(), &["the SSL listener", "ssl.keystore.location", "--tls"][..]),
        (pem("absent.pem"), &["absent.pem", "No such file"]),
        (pem("ca.pem"), &["ca.pem", "no private key"]),
        (pem("mismatched.pem"), &["mismatched.pem", "not that of its key"]),
        (pem("encrypted.pem"), &["encrypted.pem", "set ssl.key.password"]),
        (pem("encrypted.pem\nssl.key.password=hunter4"), &["encrypted.pem", "does not unlock"]),
        (stores("JKS", "server.jks", "hunter4"), &["server.jks", "password is wrong"]),
        (stores("JKS", "server.jks", "hunter2"), &["server.jks", "does not unlock"]),
        (stores("JKS", "short.jks", "hunter2"), &["short.jks", "cut short"]),
        (format!("{PEM}\nssl.truststore.location=damaged.jks"), &["damaged.jks", "a certificate in it is damaged"]),
        (stores("PKCS12", "server.p12", "hunter4"), &["server.p12", "password is wrong"]),
        (stores("JKS", "server.pem", "hunter2"), &["server.pem", "it is PEM"]),
        (stores("JCEKS", "server.jks", "hunter2"), &["JCEKS"]),
        (stores("PEM", "server.pem", "hunter2"), &["server.pem", "takes no ssl.keystore.password"]),
        (format!("{PEM}\nssl.client.auth=required"), &["ssl.truststore.location"]),
        (format!("{PEM}\nssl.enabled.protocols=TLSv1.1"), &["TLSv1.2"]),
        (format!("{PEM}\nssl.cipher.suites=TLS_RSA_WITH_AES_128_CBC_SHA"), &["ssl.cipher.suites"]),
        (format!("{PEM}\nssl.principal.mapping.rules=RULE:a"), &["ssl.principal.mapping.rules", "RULE:a"]),
        (format!("{PEM}\nssl.engine.factory.class=a.Factory"), &["a.Factory"]),
    ] {
        assert_refused(&mut fixture.command(&properties), MISUSE, words);
        assert!(!run_to_exit(&mut fixture.command(&properties)).1.contains("hunter"));
    }
}

#[test]
fn a_certificate_is_trusted_by_javas_rules() {
    let fixture = TlsFixture::new();
    let ca = &fixture.ca;
    let listed = Identity::self_signed(authority("listed"));
    fs::write(fixture.home.path("ca.pem"), ca.certificate_pem() + &listed.certificate_pem()).unwrap();
    let server = fixture.serve(&format!("{PEM}\n{TRUST}\nssl.client.auth=required"));
    let mut expired = params("a");
    let mut for_servers = params("a");
    let mut without_key = ca.issue(params("a"));
    expired.not_after = rcgen::date_time_ymd(2000, 1, 1);
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    without_key.key = ca.issue(params("b")).key;
    let of_netscape_type = |bits: u8| {
        let mut params = params("a");
        let oid = [2, 16, 840, 1, 113_730, 1, 1];
        params.custom_extensions = vec![CustomExtension::from_oid_content(&oid, vec![3, 2, 6, bits])];
        ca.issue(params)
    };

    for (case, identity, is_trusted) in [
        ("issued", ca.issue(params("a")), true),
        ("version 1", ca.issue_version_1("a"), true),
        ("an authority's", ca.issue(authority("a")), true),
        ("in the store", listed, true),
        ("through an authority", ca.issue(authority("between")).issue(params("a")), true),
        ("through another user", ca.issue(params("between")).issue(params("a")), false),
        ("through one of version 1", ca.issue_version_1("between").issue(params("a")), false),
        ("from an authority of the same name", Identity::self_signed(authority("ca")).issue(params("a")), false),
        ("self-signed", Identity::self_signed(authority("listed")), false),
        ("expired", ca.issue(expired), false),
        ("for servers", ca.issue(for_servers), false),
        ("without its key", without_key, false),
        ("of Netscape's type for clients", of_netscape_type(0x80), true),
        ("of Netscape's type for servers", of_netscape_type(0x40), false),
        ("signed with SHA-512", ca.issue_with_sha_512("a", None), true),
        ("with the SHA-512 of something else", ca.issue_with_sha_512("a", Some(b"other")), false),
    ] {
        assert_eq!(fixture.is_served(&server, Some(&identity)), is_trusted, "{case}");
    }
    assert!(!fixture.is_served(&server, None));
    server.wait_for_log("the client has no certificate");
}

#[test]
fn an_expired_authority_in_a_chain_is_passed_over_if_its_renewal_comes_before_the_root() {
    let fixture = TlsFixture::new();
    let server = fixture.serve(&format!("{PEM}\n{TRUST}\nssl.client.auth=required"));
    let between = fixture.ca.issue(authority("between"));
    let mut old = authority("between");
    old.not_after = rcgen::date_time_ymd(2000, 1, 1);
    let expired = fixture.ca.reissue(&between, old);
    let mut ann = between.issue(params("ann"));
    let [leaf, renewed, root] = ann.chain.clone().try_into().unwrap();

    let chains = [[&leaf, &expired, &renewed, &root], [&leaf, &expired, &root, &renewed]];
    let served = chains.map(|chain| {
        ann.chain = chain.into_iter().cloned().collect();
        fixture.is_served(&server, Some(&ann))
    });

    assert_eq!(served, [true, false]);
    server.wait_for_log("expired");
}

#[test]
fn an_authority_issues_only_the_names_that_it_is_constrained_to() {
    let fixture = TlsFixture::new();
    let server = fixture.serve(&format!("{PEM}\n{TRUST}\nssl.client.auth=required"));
    let mut constrained = authority("between");
    let permitted_subtrees = vec![GeneralSubtree::DnsName("shop.test".into())];
    constrained.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    let between = fixture.ca.issue(constrained);

    let served = ["ann.shop.test", "ann.bank.test"].map(|name| {
        [between.issue(params(name)), between.issue_version_1(name)].map(|own| fixture.is_served(&server, Some(&own)))
    });

    assert_eq!(served, [[true; 2], [false; 2]]);
}

#[test]
fn a_certificate_names_the_user_by_the_mapping_rules() {
    let fixture = TlsFixture::new();
    let rules = "ssl.principal.mapping.rules=RULE:^CN=(a.*),O=Tests$/$1/U,RULE:(CN=b.*)/$1/";
    let server = fixture.serve(&format!("{PEM}\n{TRUST}\nssl.client.auth=requested\n{rules}"));

    let served = ["ann", "bob", "cy"].map(|name| fixture.is_served(&server, Some(&fixture.ca.issue(params(name)))));

    assert_eq!((served, fixture.is_served(&server, None)), ([true, true, false], true));
    assert!(!fixture.is_served(&server, Some(&Identity::self_signed(params("ann")))));
    for words in ["\"User:ANN\"", "\"User:CN=bob,O=Tests\"", "\"User:ANONYMOUS\"", "certificate of \"CN=cy,O=Tests\""] {
        server.wait_for_log(words);
    }
}

#[test]
fn beside_sasl_only_the_listeners_own_setting_asks_for_a_certificate() {
    let fixture = TlsFixture::new();
    for (prefix, is_optional) in [("", true), ("listener.name.ssl.", false)] {
        let mut command = fixture.command(&format!("{PEM}\n{TRUST}\n{prefix}ssl.client.auth=required"));
        let server = Server::start(command.args(["--sasl-user", "ann:secret"]));

        let log_in = |own| fixture.connect(&server, own).each_mut().map(|client| client.plain("ann", "secret"));

        assert_eq!([log_in(None), log_in(Some(&fixture.broker))], [[is_optional; 2], [true; 2]]);
    }
}

#[test]
fn only_the_enabled_protocols_and_suites_are_spoken() {
    let fixture = TlsFixture::new();
    for (setting, spoken) in [
        ("ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1", [true, false]),
        ("ssl.enabled.protocols=TLSv1.3", [false, true]),
        ("ssl.cipher.suites=TLS_AES_128_GCM_SHA256", [false, true]),
    ] {
        let server = fixture.serve(&format!("{PEM}\n{setting}"));
        assert_eq!(fixture.connect(&server, None).each_mut().map(Client::is_served), spoken, "{setting}");
    }
}

#[test]
fn the_log_says_when_a_client_speaks_plaintext_or_does_not_trust_the_broker() {
    let fixture = TlsFixture::new();
    let stranger = Identity::self_signed(authority("other"));
    let server = fixture.serve(PEM);

    assert!(!Client::plaintext(&server.bootstrap).is_served());
    assert!(!local_client(&server, "localhost", &stranger.certificate_pem()).is_served());

    server.wait_for_log("the client speaks plaintext, and this listener needs TLS");
    server.wait_for_log("may not trust this listener's certificate");
}

#[test]
fn a_listener_between_brokers_must_trust_its_own_certificate() {
    let fixture = TlsFixture::new();
    fs::write(fixture.home.path("other.pem"), Identity::self_signed(authority("other")).certificate_pem()).unwrap();
    let own = format!("{PEM}\nsecurity.inter.broker.protocol=SSL");
    let problem = "cannot connect to itself";

    for trust in ["", &TRUST.replace("ca.pem", "other.pem")] {
        assert!(fixture.serve(&format!("{own}\n{trust}")).process.log().contains(problem));
        assert_refused(fixture.command(&format!("{own}\n{trust}")).arg("--strict"), MISUSE, &[problem]);
    }
    Server::start(fixture.command(&format!("{own}\n{TRUST}")).arg("--strict"));
}
