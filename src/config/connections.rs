//! Reads the properties that limit a broker's connections, like Kafka's `SocketServerConfigs`.

use super::{BrokerConfig, BrokerKey, broker_keys, items, listeners};

impl BrokerConfig {
    /// Returns a limit of one listener: its `listener.name.` override, or else the broker's own value.
    pub fn listener_limit(&self, listener: &str, key: BrokerKey<usize>) -> usize {
        let name = format!("listener.name.{}.{}", listener.to_ascii_lowercase(), key.name);
        self.text(&name).and_then(|text| text.trim().parse().ok()).unwrap_or_else(|| self.get(key))
    }

    /// Whether the broker-wide limits spare this listener. Kafka spares the inter-broker listener, unless it is the only
    /// one.
    pub fn is_protected_listener(&self, listener: &str) -> bool {
        let inter_broker = self.get(broker_keys::INTER_BROKER_LISTENER_NAME);
        let inter_broker = inter_broker.unwrap_or_else(|| self.get(broker_keys::SECURITY_INTER_BROKER_PROTOCOL));
        inter_broker.eq_ignore_ascii_case(listener) && listeners::from_properties(self).is_ok_and(|all| all.len() > 1)
    }

    /// Returns each host of `max.connections.per.ip.overrides` with its limit. A negative limit counts as 0.
    pub fn max_connections_per_host(&self) -> impl Iterator<Item = (&str, usize)> {
        items(self.get(broker_keys::MAX_CONNECTIONS_PER_IP_OVERRIDES)).filter_map(|item| {
            let (host, limit) = item.rsplit_once(':')?;
            Some((host.trim(), limit.trim().parse::<i32>().ok()?.max(0) as usize))
        })
    }

    /// Returns Kafka's message if changing to `new` would leave a listener unable to accept any connection.
    pub(super) fn listener_limit_error(&self, new: &Self) -> Option<String> {
        const LIMITS: [BrokerKey<usize>; 2] = [broker_keys::MAX_CONNECTIONS, broker_keys::MAX_CONNECTION_CREATION_RATE];
        listeners::from_properties(new).ok()?.iter().find_map(|listener| {
            let [before, after] =
                [self, new].map(|config| LIMITS.map(|key| config.listener_limit(&listener.name, key)));
            let (key, _) = LIMITS.iter().zip(after).find(|(_, limit)| *limit == 0 && before != after)?;
            Some(format!("Invalid {} 0", key.name))
        })
    }
}
