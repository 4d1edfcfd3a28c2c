"""The payments CSV of Stripe's dashboard, as it comes and as spreadsheets save it again."""
