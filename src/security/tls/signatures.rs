//! The algorithms that Java accepts in a certificate's signature, and rustls's provider lacks.

use p256::ecdsa::signature::hazmat::PrehashVerifier;
use ring::digest::{self, SHA256, SHA384, SHA512};
use ring::signature::{self, RsaParameters, UnparsedPublicKey};
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};

const RSA_PKCS1_SHA1: AlgorithmIdentifier =
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x05\x05\x00");

/// Where one of these has the same ids as one of the provider's, it accepts more, so it must come first.
pub(super) static FURTHER_ALGORITHMS: [&dyn SignatureVerificationAlgorithm; 8] = [
    &Ecdsa { curve: Curve::P256, id: alg_id::ECDSA_SHA512, digest: &SHA512 },
    &Ecdsa { curve: Curve::P384, id: alg_id::ECDSA_SHA512, digest: &SHA512 },
    &Ecdsa { curve: Curve::P521, id: alg_id::ECDSA_SHA256, digest: &SHA256 },
    &Ecdsa { curve: Curve::P521, id: alg_id::ECDSA_SHA384, digest: &SHA384 },
    &Ecdsa { curve: Curve::P521, id: alg_id::ECDSA_SHA512, digest: &SHA512 },
    &Rsa { id: RSA_PKCS1_SHA1, parameters: &signature::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY },
    &Rsa { id: alg_id::RSA_PKCS1_SHA256, parameters: &signature::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY },
    &Rsa { id: alg_id::RSA_PKCS1_SHA512, parameters: &signature::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY },
];

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
struct Ecdsa {
    curve: Curve,
    id: AlgorithmIdentifier,
    digest: &'static digest::Algorithm,
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let hash = digest::digest(self.digest, message);
        // Leading zeros do not change the number, and P-521's verifier wants over half of its size.
        let hash = [&vec![0; SHA512.output_len() - hash.as_ref().len()], hash.as_ref()].concat();
        macro_rules! verify_on {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)
                    .and_then(|key| key.verify_prehash(&hash, &$curve::ecdsa::Signature::from_der(signature)?))
            };
        }
        let result = match self.curve {
            Curve::P256 => verify_on!(p256),
            Curve::P384 => verify_on!(p384),
            Curve::P521 => verify_on!(p521),
        };
        result.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.curve {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}

#[derive(Debug)]
struct Rsa {
    id: AlgorithmIdentifier,
    parameters: &'static RsaParameters,
}

impl SignatureVerificationAlgorithm for Rsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        UnparsedPublicKey::new(self.parameters, key).verify(message, signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::RSA_ENCRYPTION
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}
