// A shop's code on the generated types. Each `@ts-expect-error` fails the compile if its line is accepted.
import createClient from "openapi-fetch";
import type { components, paths, webhooks } from "./onceledger.js";

const ledger = createClient<paths>({ baseUrl: "http://localhost:8000" });
const params = { header: { "Idempotency-Key": "order-1001-press-1" } };
const order = { reference: "order-1001", amount: 4999, currency: "ZAR", customer: "c-42" };

export async function firstCharge(): Promise<string | undefined> {
  const { data, error } = await ledger.POST("/v1/charges", {
    params,
    body: { ...order, payment_method: "pm_card_visa" },
  });
  if (!error) return data.id;
  if (error.code === "reference_in_use" && error.differs?.includes("amount")) return error.charge;
  // @ts-expect-error
  error.chrage;
  return error.errors?.[0].field;
}

export async function leavingOut(): Promise<void> {
  await ledger.POST("/v1/cleanups", { params, body: {} });
  // @ts-expect-error
  await ledger.POST("/v1/charges", { params, body: order });
}

export async function refund(charge_id: string): Promise<void> {
  await ledger.POST("/v1/charges/{charge_id}/refunds", { params: { ...params, path: { charge_id } }, body: {} });
}

export async function taken(): Promise<number[] | undefined> {
  const { data } = await ledger.GET("/v1/events");
  return data?.data.map((event) => (event.type === "ChargeSucceeded" ? event.data.amount : 0));
}

export function receive(event: webhooks["event"]["post"]["requestBody"]["content"]["application/json"]): string {
  if (event.type === "ChargeFailed") {
    // @ts-expect-error
    event.data.amount;
    return event.data.failure.code;
  }
  // @ts-expect-error
  if (event.type === "ChargeSuceeded") return "";
  return event.timestamp;
}

export type Event = components["schemas"]["EventView"];
