// Turns two samples of the counters into the rates between them.

export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

// A counter that fell was cleared, as a device's are when it restarts.
function growth(before = 0, after = 0) {
  return after >= before ? after - before : after;
}

// Gives `convert` a function that tells how much a field of the named item has grown.
function byName(before, after, convert) {
  const earlier = new Map(before.map(item => [item.name, item]));
  return new Map(after.map(item => [
    item.name, convert(field => growth((earlier.get(item.name) || item)[field], item[field]))]));
}

export function ratesBetween(before, after) {
  const seconds = after.uptime_seconds - before.uptime_seconds;
  const kpps = packets => packets / seconds / 1e3;
  const mbits = bytes => 8 * bytes / seconds / 1e6;
  const byReason = kind => new Map(Object.entries(after[kind]).map(
    ([reason, count]) => [reason, growth(before[kind][reason], count) / seconds]));

  return {
    time: after.uptime_seconds,
    ports: byName(before.ports, after.ports, grown => ({
      received: kpps(grown('received')),
      sent: kpps(grown('sent')),
      mbitsIn: mbits(grown('rx_bytes')),
      mbitsOut: mbits(grown('tx_bytes')),
      missed: grown('missed') / seconds,
      dropped: grown('dropped') / seconds,
      punted: grown('punted') / seconds,
    })),
    services: byName(before.services, after.services, grown => ({
      mbitsIn: mbits(grown('bytes_received')),
      mbitsOut: mbits(grown('bytes_acked')),
      bytesPerRead: grown('bytes_read') / grown('reads'),
      locksPerRead: grown('read_locks') / grown('reads'),
    })),
    flows: {
      added: growth(before.flows.added, after.flows.added) / seconds,
      removed: growth(before.flows.removed, after.flows.removed) / seconds,
    },
    drops: byReason('drops'),
    punts: byReason('punts'),
    loads: after.workers.map(worker => 100 * worker.load),
    bursts: after.workers[0].bursts.map((_, size) => sum(after.workers.map(
      (worker, index) => growth(before.workers[index].bursts[size], worker.bursts[size])))),
  };
}
