// Numbers as they are shown. They read the same in every locale, as fwdctl's do.

const formats = [0, 1, 2, 3].map(digits => new Intl.NumberFormat(
  'en-US', {minimumFractionDigits: digits, maximumFractionDigits: digits}));
const plain = new Intl.NumberFormat('en-US', {maximumSignificantDigits: 4});
const short = new Intl.NumberFormat('en-US', {notation: 'compact', maximumSignificantDigits: 3});

// Stands for a ratio of nothing to nothing, or a rate that is not known yet.
const UNKNOWN = '–';

export function fixed(value, digits = 0) {
  return Number.isFinite(value) ? formats[digits].format(value) : UNKNOWN;
}

// With enough decimals that one packet a second is not shown as 0 kpps.
export function rate(value) {
  return fixed(value, value === 0 ? 0 : [100, 10, 1].filter(limit => value < limit).length);
}

export function compact(value) {
  return short.format(value);
}

// In full up to a million, since 6K on an axis of kpps is easily misread.
export function tick(value) {
  return (value < 1e6 ? plain : short).format(value);
}

export function bytes(value) {
  return value < 2 ** 20 ? `${fixed(value / 2 ** 10)} KiB` : `${fixed(value / 2 ** 20, 1)} MiB`;
}

export function duration(seconds) {
  const parts = [[seconds / 86400, 'd'], [seconds / 3600 % 24, 'h'], [seconds / 60 % 60, 'min'],
    [seconds % 60, 's']].map(([count, unit]) => [Math.floor(count), unit]);
  const first = parts.findIndex(([count, unit]) => count > 0 || unit === 's');
  return parts.slice(first, first + 2).filter(([count], index) => count > 0 || index === 0)
    .map(part => part.join(' ')).join(' ');
}
