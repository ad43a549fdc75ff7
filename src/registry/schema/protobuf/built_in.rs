//! The files that a schema can import without a reference. Confluent's clients never register them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, MessageDescriptor};

use super::file::File;
use super::names::Names;
use super::{binary, descriptor, text};

const META_PATH: &str = "confluent/meta.proto";

/// `params` is a map in Confluent's file. A list of entries has the same encoding, and keeps their order.
const META: &str = "
    import 'google/protobuf/descriptor.proto';
    message Meta {
      string doc = 1; repeated Param params = 2; repeated string tags = 3; repeated Rule rules = 4;
      message Param { optional string key = 1; optional string value = 2; }
    }
    message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
    extend google.protobuf.FileOptions { Meta file_meta = 1088; }
    extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
    extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
    extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
    extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }";

/// Each file's path and declarations. Its syntax is proto3, and its package is its folder.
const DECLARATIONS: [(&str, &str); 19] = [
    (META_PATH, META),
    ("confluent/type/decimal.proto", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"),
    ("confluent/type/variant.proto", "message Variant { bytes metadata = 1; bytes value = 2; }"),
    (
        "google/type/calendar_period.proto",
        "enum CalendarPeriod {
           CALENDAR_PERIOD_UNSPECIFIED = 0;
           DAY = 1; WEEK = 2; FORTNIGHT = 3; MONTH = 4; QUARTER = 5; HALF = 6; YEAR = 7;
         }",
    ),
    (
        "google/type/color.proto",
        "message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }",
    ),
    ("google/type/date.proto", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/datetime.proto",
        "message DateTime {
           int32 year = 1; int32 month = 2; int32 day = 3;
           int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;
           oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
         }
         message TimeZone { string id = 1; string version = 2; }",
    ),
    (
        "google/type/dayofweek.proto",
        "enum DayOfWeek {
           DAY_OF_WEEK_UNSPECIFIED = 0;
           MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7;
         }",
    ),
    ("google/type/decimal.proto", "message Decimal { string value = 1; }"),
    (
        "google/type/expr.proto",
        "message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }",
    ),
    ("google/type/fraction.proto", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    (
        "google/type/interval.proto",
        "message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }",
    ),
    ("google/type/latlng.proto", "message LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/money.proto", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    (
        "google/type/month.proto",
        "enum Month {
           MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5; JUNE = 6;
           JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12;
         }",
    ),
    (
        "google/type/phone_number.proto",
        "message PhoneNumber {
           oneof kind { string e164_number = 1; ShortCode short_code = 2; }
           string extension = 3;
           message ShortCode { string region_code = 1; string number = 2; }
         }",
    ),
    (
        "google/type/postal_address.proto",
        "message PostalAddress {
           int32 revision = 1; string region_code = 2; string language_code = 3; string postal_code = 4;
           string sorting_code = 5; string administrative_area = 6; string locality = 7; string sublocality = 8;
           repeated string address_lines = 9; repeated string recipients = 10; string organization = 11;
         }",
    ),
    ("google/type/quaternion.proto", "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"),
    (
        "google/type/timeofday.proto",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

static FILES: LazyLock<BTreeMap<String, File>> = LazyLock::new(|| {
    let pool = DescriptorPool::global();
    let well_known = pool.files().filter(|file| file.package_name() == "google.protobuf");
    let well_known = well_known.map(|file| (file.name().to_owned(), binary::read(file.file_descriptor_proto())));
    let declared = DECLARATIONS.iter().map(|(path, declarations)| {
        let package = path.rsplit_once('/').unwrap_or_default().0.replace('/', ".");
        ((*path).to_owned(), text::read(&format!("syntax = 'proto3'; package {package}; {declarations}")))
    });
    well_known.chain(declared).map(|(path, file)| (path, file.expect("a built-in file is valid"))).collect()
});

static NAMES: LazyLock<Names> = LazyLock::new(|| Names::new(FILES.iter().map(|(path, file)| (path.as_str(), file))));

pub(super) fn file(path: &str) -> Option<&'static File> {
    FILES.get(path)
}

#[cfg(test)]
pub(super) fn paths() -> impl Iterator<Item = &'static String> {
    FILES.keys()
}

/// The built-in names, if this full name can be among them. Most schemas never need them to be loaded.
pub(super) fn names_for(name: &str) -> Option<&'static Names<'static>> {
    (name.starts_with("google.") || name.starts_with("confluent.")).then(|| &*NAMES)
}

/// The type `FileDescriptorProto`, with the options of `confluent/meta.proto` as extensions.
pub(super) fn file_descriptor_type() -> MessageDescriptor {
    static TYPE: LazyLock<MessageDescriptor> = LazyLock::new(|| {
        let find = |pool: &DescriptorPool| {
            pool.get_message_by_name("google.protobuf.FileDescriptorProto").expect("the pool has descriptor.proto")
        };
        let mut pool = DescriptorPool::global();
        let meta = descriptor::serialize_for_pool(META_PATH, &FILES[META_PATH], &NAMES, &find(&pool));
        pool.decode_file_descriptor_proto(&meta.bytes[..]).expect("a built-in file is valid");
        find(&pool)
    });
    TYPE.clone()
}
