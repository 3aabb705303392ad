-- OpenLLMetry's LangChain instrumentation puts a tool's arguments among those of its callback.
CREATE OR REPLACE MACRO unwrapped(arguments) AS
coalesce(if(starts_with(arguments, '{"input_str": '), try(arguments ->> '$.inputs'), NULL), arguments);
