// The colours of lines and marks, as six hex digits, so that an opacity can be appended.

const style = getComputedStyle(document.documentElement);

export const color = name => style.getPropertyValue(`--${name}`).trim();

export const IN = color('in');
export const OUT = color('out');
export const ALARM = color('alarm');

const GOLDEN_ANGLE = 137.5;

// A colour for each number. Those that are close in hue are 13 or 21 apart, and so differ in shade.
export function nthHue(number, firstDegree) {
  const degree = firstDegree + GOLDEN_ANGLE * number;
  const middle = number % 2 === 0 ? 185 : 140;
  return '#' + [0, 120, 240].map(primary => Math.round(
    middle + 70 * Math.cos((degree - primary) * Math.PI / 180)).toString(16)).join('');
}
