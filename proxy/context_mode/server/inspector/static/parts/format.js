// Numbers, money and times as a person reads them. What is not known is never shown as zero.

import { h } from "../frame/dom.js";

export const NONE = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const share = new Intl.NumberFormat("en", { style: "percent" });
const cents = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const fractions = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 3, minimumSignificantDigits: 3 });
const dated = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const relative = new Intl.RelativeTimeFormat("en");
const UNITS = Object.entries({ day: 86400, hour: 3600, minute: 60 });

export const number = (value) => (value === null ? NONE : whole.format(value));
export const compact = (value) => short.format(value).replace("K", "k");
export const percent = (part, all = 1) => (all && part !== null ? share.format(part / all) : NONE);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function money(dollars) {
  if (dollars === null) return "Unknown";
  return (dollars === 0 || dollars >= 0.9995 ? cents : fractions).format(dollars);
}

export function ago(seconds) {
  const date = new Date(1000 * seconds);
  const age = Date.now() / 1000 - seconds;
  const [unit, length] = UNITS.find(([, length]) => age >= length) ?? [];
  const text = unit ? relative.format(-Math.floor(age / length), unit) : "just now";
  return h("time", { datetime: date.toISOString(), title: dated.format(date) }, text);
}
