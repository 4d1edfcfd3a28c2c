// A shop on Stripe's Node library. Each line of input is a call, and each line of output its result.
import { createInterface } from "node:readline";
import Stripe from "stripe";

const [settings, guardKey] = process.argv.slice(2);
const stripe = new Function("Stripe", "guardKey", `${settings}\nreturn stripe;`)(Stripe, guardKey);

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  const path = name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()).split(".");
  const method = path.pop();
  const resource = path.reduce((parent, part) => parent[part], stripe);
  const result = await resource[method](...args).catch((error) => ({
    raised: error.type.replace(/^Stripe/, ""),
    code: error.code ?? null,
  }));
  console.log(JSON.stringify(result));
}
