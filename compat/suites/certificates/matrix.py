"""The chains that clients present, each with what Java says of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from suites.certificates.issuing import AUTHORITY, EXPIRED, FUTURE, P256, Certificate, Issuer

LEAF = "basicConstraints=CA:FALSE"
UNKNOWN = "1.3.6.1.4.1.99999.1"
RSA = "-algorithm RSA -pkeyopt rsa_keygen_bits:"
PSS = "-md sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:"


@dataclass(frozen=True)
class Case:
    name: str
    is_accepted: bool
    chain: list[Certificate]
    # Java accepts it, and `docs/security.md` says that Ottla does not.
    is_known_difference: bool = False


class Matrix:
    def __init__(self, home: Path) -> None:
        self.issuer = Issuer(home)
        self.trusted: list[Certificate] = []
        self.leaf_key = self.issuer.key()
        self.root = self.trust(self.authority(None, "root"))

    def cases(self) -> Iterator[Case]:
        yield from self.leaves()
        yield from self.authorities()
        yield from self.trusted_certificates()
        yield from self.orders()
        yield from self.lengths()
        yield from self.names()
        yield from self.name_constraints()
        yield from self.signatures()

    def leaves(self) -> Iterator[Case]:
        policy = f"certificatePolicies=critical,@policy\n[policy]\npolicyIdentifier={UNKNOWN}"
        for is_accepted, extension in [
            (True, LEAF),
            (True, AUTHORITY),
            (True, "nsCertType=client"),
            (True, "nsCertType=client,server"),
            (False, "nsCertType=server"),
            (False, "nsCertType=critical,client"),
            (True, "keyUsage=critical,digitalSignature"),
            (False, "keyUsage=keyEncipherment"),
            (True, "extendedKeyUsage=critical,clientAuth"),
            (True, "extendedKeyUsage=anyExtendedKeyUsage"),
            (False, "extendedKeyUsage=serverAuth"),
            (True, "subjectAltName=critical,DNS:ann.test,URI:spiffe://test/ann,email:ann@test"),
            (True, f"{UNKNOWN}=DER:0500"),
            (False, f"{UNKNOWN}=critical,DER:0500"),
            (False, "crlDistributionPoints=critical,URI:http://localhost/revoked"),
            (True, f"certificatePolicies=critical,{UNKNOWN}"),
            (False, f"{policy}\nCPS=http://localhost/statement"),
        ]:
            name = extension.splitlines()[0]
            yield Case(f"leaf/{name}", is_accepted, [self.leaf(self.root, extension)])
        version_1 = self.issuer.issue(self.root, "/CN=ann", self.leaf_key)
        yield Case("leaf/version 1", True, [version_1])
        yield Case("leaf/expired", False, [self.leaf(self.root, period=EXPIRED)])
        yield Case("leaf/not yet valid", False, [self.leaf(self.root, period=FUTURE)])
        yield Case("leaf/self-signed", False, [self.leaf(None)])
        expired = self.issuer.issue(self.root, "/CN=ann", self.leaf_key, period=EXPIRED)
        yield Case("leaf/version 1 and expired", False, [expired])

    def authorities(self) -> Iterator[Case]:
        for is_accepted, extension in [
            (True, "keyUsage=critical,keyCertSign"),
            (False, "keyUsage=digitalSignature"),
            (True, "extendedKeyUsage=serverAuth"),
            (True, "nsCertType=emailCA"),
            (True, "inhibitAnyPolicy=critical,0"),
            (True, "policyConstraints=critical,inhibitPolicyMapping:0"),
            (False, "policyConstraints=critical,requireExplicitPolicy:0"),
            (False, f"{UNKNOWN}=critical,DER:0500"),
        ]:
            between = self.authority(self.root, "between", extension)
            yield from self.in_both_orders(f"authority/{extension}", is_accepted, between)
        key = self.issuer.key()
        for name, between in {
            "not a CA": self.issuer.issue(self.root, "/CN=between", key, LEAF),
            "version 1": self.issuer.issue(self.root, "/CN=between", key),
            "expired": self.authority(self.root, "between", period=EXPIRED),
            "not yet valid": self.authority(self.root, "between", period=FUTURE),
            "self-signed": self.authority(None, "between"),
            "forged": self.authority(self.authority(None, "root"), "between"),
        }.items():
            yield from self.in_both_orders(f"authority/{name}", False, between)
        policy = f"certificatePolicies={UNKNOWN}"
        required = "policyConstraints=requireExplicitPolicy:0"
        between = self.authority(self.root, "between", policy, required)
        yield Case("authority/a required policy", True, [self.leaf(between, policy), between], True)

    def trusted_certificates(self) -> Iterator[Case]:
        key = self.issuer.key()
        permitted = "nameConstraints=critical,permitted;DNS:shop.test"
        for name, (is_accepted, anchor) in {
            "version 1": (True, self.issuer.issue(None, "/CN=old", key)),
            "not a CA": (False, self.issuer.issue(None, "/CN=no CA", key, LEAF)),
            "no keyCertSign": (False, self.authority(None, "signer", "keyUsage=digitalSignature")),
            "expired": (True, self.authority(None, "expired", period=EXPIRED)),
            "constrained": (True, self.authority(None, "constrained", permitted)),
            "critical": (True, self.authority(None, "odd", f"{UNKNOWN}=critical,DER:0500")),
            "not a root": (True, self.authority(self.authority(None, "unknown"), "below")),
        }.items():
            yield Case(f"trusted/{name}", is_accepted, [self.leaf(self.trust(anchor))])
        short = self.trust(self.issuer.issue(None, "/CN=short", key, f"{AUTHORITY},pathlen:0"))
        yield from self.in_both_orders("trusted/pathlen", True, self.authority(short, "between"))
        listed = self.leaf(None, "nsCertType=server", subject="/CN=listed", period=EXPIRED)
        yield Case("trusted/the leaf itself", True, [self.trust(listed)])

        earlier = self.issuer.issue(None, self.root.subject, self.root.key, AUTHORITY)
        for is_accepted, named_by in [(True, "keyid:always"), (False, "issuer:always")]:
            leaf = self.leaf(earlier, f"authorityKeyIdentifier={named_by}")
            yield Case(f"trusted/renewed, and named by {named_by}", is_accepted, [leaf, earlier])
        leaf = self.leaf(self.root, "authorityKeyIdentifier=keyid:always,issuer:always")
        yield Case("trusted/named by its serial number", True, [leaf])

    def orders(self) -> Iterator[Case]:
        renewed = self.authority(self.root, "between")
        expired = self.issuer.issue(
            self.root, renewed.subject, renewed.key, AUTHORITY, period=EXPIRED
        )
        forged, leaf, root = self.authority(None, "root"), self.leaf(renewed), self.root
        yield Case("order/without the authority", False, [leaf])
        yield Case("order/with the root", True, [leaf, renewed, root])
        yield Case("order/twice", True, [leaf, renewed, renewed])
        yield Case("order/expired, renewed", True, [leaf, expired, renewed])
        yield Case("order/renewed, expired", True, [leaf, renewed, expired])
        yield Case("order/expired, root, renewed", False, [leaf, expired, root, renewed])
        yield Case("order/a stranger last", True, [leaf, renewed, self.authority(None, "stranger")])
        yield Case("order/a forged root last", False, [leaf, renewed, forged])

    def lengths(self) -> Iterator[Case]:
        authorities = [self.root]
        for count in range(1, 8):
            authorities.insert(0, self.authority(authorities[0], f"level {count}"))
            if count >= 5:
                leaf = self.leaf(authorities[0])
                yield Case(f"length/{count}", True, [leaf, *authorities], count > 6)
                yield Case(f"length/{count}, unordered", count <= 5, [leaf, *reversed(authorities)])
        for limit in (0, 1):
            constraint = f"{AUTHORITY},pathlen:{limit}"
            upper = self.issuer.issue(self.root, "/CN=upper", self.issuer.key(), constraint)
            lower = self.authority(upper, "lower")
            yield Case(f"length/pathlen:{limit}", limit == 1, [self.leaf(lower), lower, upper])

    def names(self) -> Iterator[Case]:
        anchor = self.trust(self.authority(None, "Two Words/O=Shop"))
        for is_accepted, subject, string_mask in [
            (True, anchor.subject, "nombstr"),
            (True, "/CN=two   WORDS/O=shop", "utf8only"),
            (False, "/CN=TwoWords/O=Shop", "utf8only"),
            (False, "/O=Shop/CN=Two Words", "utf8only"),
        ]:
            twin = self.issuer.issue(None, subject, anchor.key, AUTHORITY, string_mask=string_mask)
            yield Case(f"issuer's name{subject}, {string_mask}", is_accepted, [self.leaf(twin)])

    def name_constraints(self) -> Iterator[Case]:
        directory = "permitted;dirName:name\n[name]\nO=Shop"
        for is_accepted, constraint, subject, extension, is_known_difference in [
            (True, "permitted;DNS:shop.test", "/CN=ann", "subjectAltName=DNS:ann.shop.test", False),
            (False, "permitted;DNS:shop.test", "/CN=ann", "subjectAltName=DNS:bank.test", False),
            (True, "permitted;DNS:shop.test", "/CN=ann.shop.test", LEAF, False),
            (False, "permitted;DNS:shop.test", "/CN=ann", LEAF, False),
            (True, "permitted;DNS:shop.test", "/CN=Ann Smith", LEAF, False),
            (False, "excluded;DNS:bank.test", "/CN=ann", "subjectAltName=DNS:a.bank.test", False),
            (True, "excluded;DNS:bank.test", "/CN=ann", LEAF, False),
            (True, "permitted;IP:10.0.0.0/255.0.0.0", "/CN=a", "subjectAltName=IP:10.1.1.1", False),
            (False, "permitted;IP:10.0.0.0/255.0.0.0", "/CN=a", "subjectAltName=IP:9.1.1.1", False),
            (False, "permitted;IP:10.0.0.0/255.0.0.0", "/CN=9.1.1.1", LEAF, False),
            (False, "permitted;email:shop.test", "/CN=ann/emailAddress=a@bank.test", LEAF, False),
            (True, "permitted;email:shop.test", "/CN=ann/emailAddress=a@shop.test", LEAF, True),
            (False, directory, "/O=Bank/CN=ann", LEAF, False),
            (True, directory, "/O=Shop/CN=ann", LEAF, True),
        ]:
            between = self.authority(self.root, "between", f"nameConstraints=critical,{constraint}")
            chain = [self.leaf(between, extension, subject=subject), between]
            name = f"constraint/{constraint.splitlines()[0]} on {subject}, {extension}"
            yield Case(name, is_accepted, chain, is_known_difference)

    def signatures(self) -> Iterator[Case]:
        common = ["-md sha256", "-md sha384", "-md sha512"]
        for kind, accepted, known_differences, refused in [
            (P256, common, ["-md sha1", "-md sha224"], []),
            (P256.replace("256", "384"), common, [], []),
            (P256.replace("256", "521"), common, [], []),
            (f"{RSA}2048", [*common, "-md sha1", f"{PSS}digest"], [f"{PSS}max"], ["-md md5"]),
            (f"{RSA}1024", ["-md sha1", "-md sha256", "-md sha512"], ["-md sha384"], []),
            (f"{RSA}512", [], [], ["-md sha256"]),
            ("-algorithm ED25519", ["-md default"], [], []),
            ("-algorithm ED448", [], ["-md default"], []),
        ]:
            name = kind.split()[-1]
            signatures = [*accepted, *known_differences, *refused]
            anchor, forged = (
                self.issuer.issue(
                    None, f"/CN={name}", self.issuer.key(kind), AUTHORITY, signature=signatures[0]
                )
                for _ in range(2)
            )
            self.trust(anchor)
            for signature in signatures:
                title = f"signature/{name} {signature}"
                leaf = self.leaf(anchor, signature=signature)
                yield Case(title, signature not in refused, [leaf], signature in known_differences)
                if signature in accepted:
                    leaf = self.leaf(forged, "authorityKeyIdentifier=none", signature=signature)
                    yield Case(f"{title}, forged", False, [leaf])

    def in_both_orders(self, name: str, is_accepted: bool, between: Certificate) -> Iterator[Case]:
        leaf = self.leaf(between)
        yield Case(name, is_accepted, [leaf, between])
        yield Case(f"{name}, unordered", is_accepted, [leaf, self.root, between])

    def trust(self, certificate: Certificate) -> Certificate:
        self.trusted.append(certificate)
        return certificate

    def authority(
        self, by: Certificate | None, name: str, *extensions: str, **options: Any
    ) -> Certificate:
        key = self.issuer.key()
        return self.issuer.issue(by, f"/CN={name}", key, AUTHORITY, *extensions, **options)

    def leaf(
        self,
        by: Certificate | None,
        extension: str = LEAF,
        subject: str = "/CN=ann",
        **options: Any,
    ) -> Certificate:
        return self.issuer.issue(by, subject, self.leaf_key, extension, **options)
