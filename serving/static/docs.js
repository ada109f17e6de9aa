"use strict";

// Disable the validator, which would send the OpenAPI document's URL to swagger.io.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#routes", validatorUrl: null });
