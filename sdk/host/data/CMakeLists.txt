rondo_library(sdk_host_data HOST USES rondo_sdk_host rondo_sdk_training rondo_loaders_csv
              rondo_loaders_gzip rondo_loaders_wav)
