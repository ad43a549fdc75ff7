//! Starts the image with one of the two Kafka modules of Testcontainers for Rust.

use std::error::Error;
use std::{env, io};

use testcontainers_modules::kafka::{apache, confluent};
use testcontainers_modules::testcontainers::core::ContainerPort;
use testcontainers_modules::testcontainers::runners::SyncRunner;
use testcontainers_modules::testcontainers::{Image, ImageExt};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().collect();
    match arguments[2].as_str() {
        "apache" => serve(apache::Kafka::default(), apache::KAFKA_PORT, &arguments[1]),
        "confluent" => serve(confluent::Kafka::default(), confluent::KAFKA_PORT, &arguments[1]),
        other => Err(format!("there is no module {other}").into()),
    }
}

fn serve(module: impl Image, port: ContainerPort, image: &str) -> Result<(), Box<dyn Error>> {
    let (name, tag) = image.split_once(':').ok_or("the image needs a tag")?;
    let kafka = module.with_name(name).with_tag(tag).start()?;
    println!("127.0.0.1:{}", kafka.get_host_port_ipv4(port)?);
    io::read_to_string(io::stdin())?;
    Ok(())
}
