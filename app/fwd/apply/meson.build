config_sources += files(
  'batch.c',
  'difference.c',
  'loader.c',
  'record.c',
  'record_entries.c',
  'request.c',
  'survey.c',
  'survey_routes.c',
  'update.c',
  'withdraw.c',
)
