// Turns two samples of the counters into the rates between them.

// Samples are a second apart. Over a longer time, nothing tells how the traffic was spread.
const STALL_SECONDS = 1.9;

export const latest = (history, pick) => history.length > 0 ? pick(history.at(-1)) : NaN;

export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

// A counter that fell was cleared, as a device's are when it restarts.
export function growth(before = 0, after = 0) {
  return after >= before ? after - before : after;
}

// Gives `convert` a function that tells how much a field of the named item has grown, and
// the item as it was and is.
function byName(before, after, convert) {
  const earlier = new Map(before.map(item => [item.name, item]));
  return new Map(after.map(item => {
    const old = earlier.get(item.name) || item;
    return [item.name, convert(field => growth(old[field], item[field]), old, item)];
  }));
}

export function ratesBetween(before, after) {
  const seconds = after.uptime_seconds - before.uptime_seconds;
  const kpps = packets => packets / seconds / 1e3;
  const mbits = bytes => 8 * bytes / seconds / 1e6;
  const byReason = (old, item, kind) => new Map(Object.entries(item[kind]).map(
    ([reason, count]) => [reason, growth(old[kind][reason], count) / seconds]));

  return {
    time: after.uptime_seconds,
    seconds,
    isStall: seconds > STALL_SECONDS,
    ports: byName(before.ports, after.ports, (grown, old, port) => ({
      received: kpps(grown('received')),
      sent: kpps(grown('sent')),
      mbitsIn: mbits(grown('rx_bytes')),
      mbitsOut: mbits(grown('tx_bytes')),
      missed: grown('missed') / seconds,
      dropped: grown('dropped') / seconds,
      punted: grown('punted') / seconds,
      drops: byReason(old, port, 'drops'),
      punts: byReason(old, port, 'punts'),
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
    drops: byReason(before, after, 'drops'),
    punts: byReason(before, after, 'punts'),
    loads: after.workers.map(worker => 100 * worker.load),
    bursts: after.workers[0].bursts.map((_, size) => sum(after.workers.map(
      (worker, index) => growth(before.workers[index].bursts[size], worker.bursts[size])))),
  };
}
