import {Feed} from './feed.js';
import {PANELS} from './panels.js';
import {fill} from './widgets.js';

const PERIOD_MS = 1000;

const feed = new Feed();
const panels = Object.entries(PANELS).map(([id, panel]) => panel(document.getElementById(id)));
let answeredAt = null;

function showState(state) {
  const outage = document.getElementById('outage');

  document.body.dataset.state = state;
  document.title = `fwd on ${location.host}: ${state}`;
  fill(document.getElementById('masthead'), {state});
  outage.hidden = state === 'live';
  outage.textContent = 'fwd is unreachable. ' + (answeredAt === null ? 'Still trying.' :
    `Its last answer, shown below, came at ${answeredAt.toLocaleString()}. Still trying.`);
}

async function refresh() {
  const answered = await feed.update().then(() => true, () => false);

  setTimeout(refresh, PERIOD_MS);
  if (answered) {
    answeredAt = new Date();
    panels.forEach(show => show(feed.stats, feed.history));
  }
  showState(answered ? 'live' : 'unreachable');
}

refresh();
