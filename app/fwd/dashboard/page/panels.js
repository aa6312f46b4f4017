// Each panel takes its element, and returns the function that shows the stats and history in it.

import {BurstChart, COOL, IN, OUT, TimeChart, WARM} from './charts.js';
import {bytes, compact, duration, fixed, rate} from './format.js';
import {sum} from './rates.js';
import {List, fill} from './widgets.js';

const canvasOf = element => element.querySelector('canvas');
const latest = (history, pick) => history.length > 0 ? pick(history[history.length - 1]) : NaN;

// These two return a function that picks a figure from a second's rates.
const ofOne = (kind, name, field) => rates => (rates[kind].get(name) || {[field]: NaN})[field];
const ofAllPorts = field => rates => sum([...rates.ports.values()].map(port => port[field]));

function inAndOut(pickIn, pickOut) {
  return [
    {label: 'in', hue: IN, pick: pickIn},
    {label: 'out', hue: OUT, pick: pickOut, hangs: true},
  ];
}

function gauges(list) {
  return new List(list, 'gauge', element => ({detail, share, hue}) => {
    fill(element, {detail, percent: `${fixed(100 * share)}%`});
    element.querySelector('progress').value = share;
    element.style.setProperty('--mark', hue);
  });
}

function masthead(element) {
  return stats => fill(element, {about: [
    location.host, `version ${stats.version}`, `${stats.variant} path`,
    stats.hugepages ? 'hugepages' : 'no hugepages', `up ${duration(stats.uptime_seconds)}`,
  ].join(' · ')});
}

function total(element) {
  const chart = new TimeChart(canvasOf(element), 'kpps');
  return (stats, history) => {
    const now = field => latest(history, ofAllPorts(field));
    fill(element, {
      sent: rate(now('sent')),
      received: rate(now('received')),
      mbits: rate(now('mbitsOut')),
      dropped: fixed(now('dropped')),
      missed: fixed(now('missed')),
      diagnosis: stats.diagnosis.text,
      notices: stats.notices.join('\n'),
    });
    element.dataset.limit = stats.diagnosis.limit;
    chart.show(history, [
      {label: 'out', hue: OUT, pick: ofAllPorts('sent')},
      {label: 'in', hue: IN, pick: ofAllPorts('received')},
    ]);
  };
}

function portCard(element) {
  const chart = new TimeChart(canvasOf(element), 'kpps');
  return (port, history) => {
    const pick = field => ofOne('ports', port.name, field);
    const now = field => latest(history, pick(field));
    fill(element, {
      about: port.link ? `${port.driver} · MTU ${port.mtu}` : 'no link',
      received: rate(now('received')),
      sent: rate(now('sent')),
      mbitsIn: rate(now('mbitsIn')),
      mbitsOut: rate(now('mbitsOut')),
      missed: fixed(now('missed')),
      dropped: fixed(now('dropped')),
      punted: fixed(now('punted')),
    });
    element.querySelector('h2').title = `${port.device}, ${port.mac}`;
    element.classList.toggle('down', !port.link);
    chart.show(history, inAndOut(pick('received'), pick('sent')));
  };
}

function ports(element) {
  const list = new List(element, 'port', portCard);
  return (stats, history) => list.show(stats.ports, history);
}

// Lists every reason that has ever counted, the busiest of the charted minutes first.
function reasons(element, kind, palette) {
  const chart = new TimeChart(canvasOf(element), 'packets/s');
  const hues = new Map();
  const list = new List(element.querySelector('ul'), 'reason', item => (reason, history) => {
    fill(item, {rate: fixed(latest(history, reason.pick)), total: compact(reason.count)});
    item.style.setProperty('--mark', reason.hue);
  });
  return (stats, history) => {
    const seen = Object.entries(stats.totals[kind]).filter(([, count]) => count > 0)
      .map(([name, count]) => {
        const pick = rates => rates[kind].get(name) || 0;
        return {name, label: name, count, pick, lately: sum(history.map(pick))};
      }).sort((a, b) => b.lately - a.lately || b.count - a.count);
    for (const reason of seen) {
      reason.hue = hues.get(reason.name) || palette[hues.size % palette.length];
      hues.set(reason.name, reason.hue);
    }
    list.show(seen, history);
    chart.show(history, seen.filter(reason => reason.lately > 0));
  };
}

function workers(element) {
  const chart = new TimeChart(canvasOf(element), '%', 100);
  const list = gauges(element.querySelector('ul'));
  return (stats, history) => {
    const each = stats.workers.map((worker, index) => ({
      name: `worker ${index} · CPU ${worker.cpu}`,
      label: `worker ${index}`,
      detail: `${fixed(worker.cycles_per_packet || NaN)} cycles/packet`,
      share: worker.load,
      hue: COOL[index % COOL.length],
      pick: rates => rates.loads[index],
    }));
    list.show(each);
    chart.show(history, each);
  };
}

function polling(element) {
  const chart = new BurstChart(canvasOf(element));
  return ({polling: {burst, hz, quota, idle}}, history) => {
    fill(element, {burst, hz: fixed(hz), quota: quota > 0 ? fixed(quota) : 'ring', idle});
    chart.show(history);
  };
}

function pool(name, used, limit, format) {
  const share = limit > 0 ? used / limit : 0;
  return {name, detail: `${format(used)} of ${format(limit)}`, share,
    hue: share > 0.9 ? WARM[0] : IN};
}

function tablesAndPools(element) {
  const list = gauges(element.querySelector('ul'));
  return ({tables, mbufs, tcp, flows}) => {
    fill(element, {
      ipv4: fixed(tables.ipv4_routes),
      ipv6: fixed(tables.ipv6_routes),
      neighbors: fixed(tables.neighbors),
      hops: fixed(tables.next_hops),
      memory: bytes(tables.bytes),
      resyncs: fixed(tables.resyncs),
    });
    list.show([pool('mbufs', mbufs.in_use, mbufs.total, fixed), ...tcp ? [
      pool('connections', tcp.connections, tcp.limits.connections, fixed),
      pool('TCP buffers', tcp.receive_memory + tcp.send_memory,
        tcp.limits.receive_memory + tcp.limits.send_memory, bytes),
    ] : [], ...flows.tracking ? [pool('flows', flows.count, flows.limit, fixed)] : []]);
  };
}

// One of the firewall's rankings. `describe` gives a rule's total and cause.
function rules(element, ranking, describe, about) {
  const list = new List(element.querySelector('ul'), 'rule', item => rule => {
    fill(item, {rate: fixed(rule.rate), ...describe(rule)});
    item.title = rule.name;
  });
  return ({firewall}) => {
    element.hidden = firewall.rules === 0 && firewall[ranking].length === 0;
    fill(element, {about: about(firewall)});
    list.show(firewall[ranking]);
  };
}

function busiestRules(element) {
  return rules(element, 'busiest', rule => ({total: compact(rule.packets)}),
    firewall => `rules: ${fixed(firewall.rules)} · set elements: ${fixed(firewall.elements)} · ` +
      bytes(firewall.bytes));
}

function puntingRules(element) {
  return rules(element, 'punting',
    rule => ({total: compact(rule.punted), cause: rule.cause ? `because ${rule.cause}` : ''}),
    firewall => `rules that only Linux can run: ${fixed(firewall.slow_rules)}`);
}

function flowCard(element) {
  const chart = new TimeChart(canvasOf(element), 'flows/s');
  const added = rates => rates.flows.added;
  const removed = rates => rates.flows.removed;
  return ({flows}, history) => {
    element.hidden = !flows.tracking;
    fill(element, {
      ipv4: fixed(flows.ipv4),
      ipv6: fixed(flows.ipv6),
      added: fixed(latest(history, added)),
      removed: fixed(latest(history, removed)),
      memory: bytes(flows.bytes),
    });
    chart.show(history, [
      {label: 'added', hue: IN, pick: added},
      {label: 'removed', hue: OUT, pick: removed, hangs: true},
    ]);
  };
}

function serviceCard(element) {
  const chart = new TimeChart(canvasOf(element), 'Mbit/s');
  return (service, history) => {
    const pick = field => ofOne('services', service.name, field);
    const now = field => latest(history, pick(field));
    fill(element, {
      about: `${service.protocol.toUpperCase()} ${service.type} · ${service.listen.join(', ')}`,
      mbitsIn: rate(now('mbitsIn')),
      mbitsOut: rate(now('mbitsOut')),
      connections: fixed(service.connections),
      bytesPerRead: fixed(now('bytesPerRead')),
      locksPerRead: fixed(now('locksPerRead'), 2),
    });
    chart.show(history, inAndOut(pick('mbitsIn'), pick('mbitsOut')));
  };
}

function services(element) {
  const list = new List(element, 'service', serviceCard);
  return (stats, history) => list.show(stats.services || [], history);
}

// By the id of their element.
export const PANELS = {
  masthead,
  total,
  ports,
  drops: element => reasons(element, 'drops', WARM),
  punts: element => reasons(element, 'punts', COOL),
  workers,
  polling,
  tables: tablesAndPools,
  busiest: busiestRules,
  punting: puntingRules,
  flows: flowCard,
  services,
};
