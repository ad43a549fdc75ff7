//! The macros that declare messages. In all of them, versions are a pattern in brackets such as `[3..]`, `[0..=9]` or
//! `[1]`, and a field without one is in every version of its struct.

/// Declares the structs of a message, each field as `name: Type [versions] = default`. `Option` makes it nullable.
///
/// A field that a version lacks is read as its default, and is not written, whatever its value.
macro_rules! declare {
    ($($(#[$doc:meta])* $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty $([$versions:pat])? $(= $default:expr)?,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: default_or!($($default)?),)* }
            }
        }

        impl_field!($name { $($field $([$versions])?,)* });

        impl super::field::Nullable for $name {}
    )*};
}

/// Makes `Extended<Message>` a message with more versions than the crate's `Message`.
///
/// `extend!(Message)` says that each further version has the bytes of the nearest one in the crate. Otherwise it lists
/// the fields of the further versions, as `name [versions]`, for the message and then for each struct in it. A field that
/// the crate's struct lacks has a type too: it is dropped when read, and written as that type's default.
macro_rules! extend {
    ($message:ident) => {
        const _: () = {
            use anyhow::Result;
            use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
            use kafka_protocol::protocol::{Decodable, Encodable, Message};

            use super::Extended;
            use super::field::{Body, Format};

            fn nearest(format: Format) -> i16 {
                format.version.clamp($message::VERSIONS.min, $message::VERSIONS.max)
            }

            impl Body for Extended<$message> {
                fn read_body(input: &mut impl ByteBuf, format: Format) -> Result<Self> {
                    $message::decode(input, nearest(format)).map(Self)
                }

                fn write_body(&self, out: &mut impl ByteBufMut, format: Format) -> Result<()> {
                    self.0.encode(out, nearest(format))
                }

                fn body_size(&self, format: Format) -> Result<usize> {
                    self.0.compute_size(nearest(format))
                }
            }
        };
    };
    ($message:ident $fields:tt $($name:ident $nested_fields:tt)*) => {
        impl_field!($message $fields);
        $(impl_field!($name $nested_fields);)*

        const _: () = {
            use anyhow::Result;
            use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
            use kafka_protocol::protocol::{Decodable, Encodable, Message};

            use super::Extended;
            use super::field::{Body, Format};

            fn is_in_crate(format: Format) -> bool {
                ($message::VERSIONS.min..=$message::VERSIONS.max).contains(&format.version)
            }

            impl Body for Extended<$message> {
                fn read_body(input: &mut impl ByteBuf, format: Format) -> Result<Self> {
                    match is_in_crate(format) {
                        true => $message::decode(input, format.version).map(Self),
                        false => $message::read_body(input, format).map(Self),
                    }
                }

                fn write_body(&self, out: &mut impl ByteBufMut, format: Format) -> Result<()> {
                    if is_in_crate(format) { self.0.encode(out, format.version) } else { self.0.write_body(out, format) }
                }

                fn body_size(&self, format: Format) -> Result<usize> {
                    if is_in_crate(format) { self.0.compute_size(format.version) } else { self.0.body_size(format) }
                }
            }
        };
    };
}

/// States an API's key, its versions and the first flexible one, and its request and response.
macro_rules! api {
    (key $key:literal, versions $min:literal..=$max:literal, flexible from $flexible:literal: $request:ty => $response:ty) => {
        impl kafka_protocol::protocol::Request for $request {
            const KEY: i16 = $key;
            type Response = $response;
        }

        impl_message!($request, $min..=$max, $flexible, headers [1, 2]);
        // The response to ApiVersions keeps the oldest header, so that every client can read it.
        impl_message!($response, $min..=$max, $flexible, headers [0, i16::from($key != super::ApiKey::ApiVersions as i16)]);
    };
}

/// Implements the crate's traits of a message. `headers` are its header's versions, before and from the flexible one.
macro_rules! impl_message {
    ($message:ty, $min:literal..=$max:literal, $flexible:literal, headers [$plain_header:expr, $flexible_header:expr]) => {
        const _: () = {
            use anyhow::{Result, ensure};
            use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
            use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message, VersionRange};

            use super::field::{Body, Format};

            fn format(version: i16) -> Result<Format> {
                ensure!(($min..=$max).contains(&version), "there is no version {version} of this message");
                Ok(Format { version, is_flexible: version >= $flexible })
            }

            impl Message for $message {
                const VERSIONS: VersionRange = VersionRange { min: $min, max: $max };
                const DEPRECATED_VERSIONS: Option<VersionRange> = None;
            }

            impl HeaderVersion for $message {
                fn header_version(version: i16) -> i16 {
                    if version >= $flexible { $flexible_header } else { $plain_header }
                }
            }

            impl Decodable for $message {
                fn decode<B: ByteBuf>(input: &mut B, version: i16) -> Result<Self> {
                    Self::read_body(input, format(version)?)
                }
            }

            impl Encodable for $message {
                fn encode<B: ByteBufMut>(&self, out: &mut B, version: i16) -> Result<()> {
                    self.write_body(out, format(version)?)
                }

                fn compute_size(&self, version: i16) -> Result<usize> {
                    self.body_size(format(version)?)
                }
            }
        };
    };
}

/// Implements `Field` for a struct, from its fields in the order in which they are sent.
macro_rules! impl_field {
    ($name:ident { $($field:ident $(: $dropped:ty)? $([$versions:pat])?,)* }) => {
        const _: () = {
            use anyhow::Result;
            use kafka_protocol::protocol::buf::ByteBuf;

            use super::field::{Field, Format, Sink};

            impl Field for $name {
                fn read(input: &mut impl ByteBuf, format: Format) -> Result<Self> {
                    let mut this = Self::default();
                    $(if is_in_versions!(format $(, $versions)?) {
                        *place!(mut this.$field $(: $dropped)?) = Field::read(input, format)?;
                    })*
                    format.skip_tagged_fields(input)?;
                    Ok(this)
                }

                fn write(&self, out: &mut Sink<'_>, format: Format) -> Result<()> {
                    let this = self;
                    $(if is_in_versions!(format $(, $versions)?) {
                        Field::write(place!(this.$field $(: $dropped)?), out, format)?;
                    })*
                    format.write_no_tagged_fields(out);
                    Ok(())
                }
            }
        };
    };
}

/// Borrows a struct's field, or a default value if it is given with a type because the struct lacks it.
macro_rules! place {
    (mut $this:ident.$field:ident) => {
        &mut $this.$field
    };
    (mut $this:ident.$field:ident: $dropped:ty) => {
        &mut <$dropped>::default()
    };
    ($this:ident.$field:ident) => {
        &$this.$field
    };
    ($this:ident.$field:ident: $dropped:ty) => {
        &<$dropped>::default()
    };
}

macro_rules! is_in_versions {
    ($format:ident) => {
        true
    };
    ($format:ident, $versions:pat) => {
        matches!($format.version, $versions)
    };
}

macro_rules! default_or {
    () => {
        Default::default()
    };
    ($default:expr) => {
        $default
    };
}
