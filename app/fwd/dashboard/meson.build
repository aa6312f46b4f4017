chart_js = get_option('chart_js')
if not import('fs').is_file(chart_js)
  error(chart_js + ' is missing\n  install libjs-chart.js or give -Dchart_js=DIR/chart.min.js')
endif

dashboard_assets = custom_target('assets',
  input: files(
    'page/charts.js',
    'page/colors.js',
    'page/feed.js',
    'page/format.js',
    'page/icon.svg',
    'page/index.html',
    'page/main.js',
    'page/network.js',
    'page/panels.js',
    'page/policy.js',
    'page/rates.js',
    'page/reasons.js',
    'page/style.css',
    'page/tooltip.js',
    'page/traffic.js',
    'page/widgets.js',
    chart_js),
  output: 'assets.c',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'])

# Compiled as part of fwd.
dashboard = declare_dependency(
  sources: [dashboard_assets, files(
    'clients.c',
    'dashboard.c',
    'exposition.c',
    'history.c',
    'metrics.c',
    'publisher.c',
    'server.c',
    'site.c',
    'telemetry.c')],
  dependencies: [dependency('libmicrohttpd', version: '>= 0.9.74'), jansson, libsockrx])
