// Each panel takes its element, and returns the function that shows in it the stats, the history
// and the meanings of the reasons.

import {BurstChart, TimeChart} from './charts.js';
import {ALARM, IN, nthHue} from './colors.js';
import {bytes, duration, fixed} from './format.js';
import {interfaces, routingTables} from './network.js';
import {busiestRules, flowCard, puntingRules, talkers} from './policy.js';
import {reasons} from './reasons.js';
import {ports, services, total} from './traffic.js';
import {List, canvasOf, fill} from './widgets.js';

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

function workers(element) {
  const chart = new TimeChart(canvasOf(element), '%', 100);
  const list = gauges(element.querySelector('ul'));
  return (stats, history) => {
    const each = stats.workers.map((worker, index) => ({
      name: `worker ${index} · CPU ${worker.cpu}`,
      label: `worker ${index}`,
      detail: `${fixed(worker.cycles_per_packet || NaN)} cycles/packet`,
      share: worker.load,
      hue: nthHue(index, 260),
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
    hue: share > 0.9 ? ALARM : IN};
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

// By the id of their element.
export const PANELS = {
  masthead,
  total,
  drops: element => reasons(element, 'drops'),
  punts: element => reasons(element, 'punts'),
  ports,
  busiest: busiestRules,
  punting: puntingRules,
  talkers,
  interfaces,
  routing: routingTables,
  flows: flowCard,
  workers,
  polling,
  tables: tablesAndPools,
  services,
};
