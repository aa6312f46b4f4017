// Follows fwd's counters. The history is fwd's own, so a page that has just opened has all of it.

import {ratesBetween} from './rates.js';

const PATIENCE_MS = 4000;
export const HISTORY_SECONDS = 300;

// There was an answer, but not the one that was asked for.
export class Refusal extends Error {
  constructor(status) {
    super(`HTTP status ${status}`);
    this.status = status;
  }
}

async function ask(path) {
  const response = await fetch(path, {signal: AbortSignal.timeout(PATIENCE_MS)});
  if (!response.ok) {
    throw new Refusal(response.status);
  }
  return response.json();
}

export class Feed {
  constructor() {
    this.stats = null;
    this.meanings = null;
    this.forget(null);
  }

  forget(run) {
    this.run = run;
    this.next = 0;
    this.sample = null;
    this.history = []; // rates, oldest first
  }

  // Throws if fwd does not answer.
  async update() {
    let news = await ask(`api/history?from=${this.next}`);
    if (news.run !== this.run && this.next > 0) {
      news = await ask('api/history');
    }
    this.stats = await ask('api/stats');
    if (news.run !== this.run) {
      this.meanings = await ask('api/reasons');
    }
    if (news.run !== this.run || news.next - news.samples.length > this.next) {
      this.forget(news.run); // fwd has restarted, or we were away for longer than it remembers
    }
    for (const sample of news.samples) {
      if (this.sample !== null && sample.uptime_seconds > this.sample.uptime_seconds) {
        this.history.push(ratesBetween(this.sample, sample));
      }
      this.sample = sample;
    }
    this.next = news.next;
    this.history = this.history.slice(-HISTORY_SECONDS);
  }
}
