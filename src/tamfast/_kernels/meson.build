cc = meson.get_compiler('c')
libm = cc.find_library('m', required: false)

# MSVC has no vector extensions: it gets the scalar baseline, and BLAS does the wide products.
has_vectors = cc.get_id() != 'msvc'
levels = {'baseline': []}
dispatch_args = []
if has_vectors and host_machine.cpu_family() == 'x86_64'
  # GCC 12 turns a scalar `if` around vector code into a mask of the first lane alone.
  scalar_branches = cc.get_id() == 'gcc' ? ['-fno-tree-loop-if-convert'] : []
  levels += {'avx2': ['-mavx2', '-mfma'], 'avx512': ['-mavx512f', '-mfma'] + scalar_branches}
  dispatch_args = ['-DTF_HAVE_X86']
elif has_vectors and host_machine.cpu_family() == 'aarch64'
  levels += {'neon': []}
  dispatch_args = ['-DTF_HAVE_NEON']
endif

# Double-double sums need every rounding where it is written.
float_args = cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno')
topics = files(
  'simd/kernels.c', 'simd/basis.c', 'simd/glm.c', 'simd/lasso.c', 'simd/sgd.c',
  'simd/leverage.c',
)
simd_libraries = []
foreach level, flags : levels
  simd_libraries += static_library(
    'simd_' + level,
    topics,
    c_args: ['-DTF_LEVEL=' + level, '-DTF_LEVEL_' + level] + flags + float_args,
    pic: true,
  )
endforeach

directives = [
  'boundscheck=' + (get_option('boundscheck') ? 'True' : 'False'),
  'wraparound=False',
  'initializedcheck=False',
  'cdivision=True',
  'language_level=3',
]

modules = [
  'simd', 'workers', 'columns', 'cursor', 'source', 'blocks', 'passes', 'predict', 'labels',
  'sparse', 'single', 'tiles', 'cholesky', 'rolling', 'leverage', 'coordinate', 'lasso', 'sgd',
  'visits', 'moments', 'glm', 'newton', 'quadratics', 'statistics', 'basis', 'features', 'terms',
  'ranges', 'reduction', 'criteria', 'smoothing', 'left_out', 'walker',
]
foreach name : modules
  py.extension_module(
    name,
    [name + '.pyx'] + (name == 'simd' ? ['simd/dispatch.c'] : []),
    cython_args: ['-X', ','.join(directives), '-I', meson.project_source_root() / 'src'],
    c_args: dispatch_args + float_args,
    include_directories: 'simd',
    link_with: simd_libraries,
    dependencies: libm,
    limited_api: limited_api,
    subdir: 'tamfast/_kernels',
    install: true,
  )
  py.install_sources(name + '.pyi', subdir: 'tamfast/_kernels')
endforeach
py.install_sources('__init__.py', subdir: 'tamfast/_kernels')
