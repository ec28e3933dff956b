project(
  'tamfast',
  'c', 'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)

# One wheel for every Python from this version on. -Dpython.allow_limited_api=false turns it off.
limited_api = '3.11'

install_subdir(
  'src/tamfast',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels'],
  exclude_files: ['cython_api.pyx'],
)
subdir('src/tamfast/_kernels')

py.extension_module(
  'cython_api',
  'src/tamfast/cython_api.pyx',
  cython_args: ['-X', ','.join(directives), '-I', meson.project_source_root() / 'src'],
  include_directories: 'src/tamfast/_kernels/simd',
  dependencies: libm,
  limited_api: limited_api,
  subdir: 'tamfast',
  install: true,
)
