# Installs Rust if it is missing, then runs `cargo xtask setup` with this script's arguments.
$ErrorActionPreference = 'Stop'

function Test-Program($Name) { [bool](Get-Command $Name -ErrorAction Ignore) }

# Rust links with Visual Studio's linker, which this script does not install.
if ($env:OS -eq 'Windows_NT' -and -not (Test-Program cl)) {
    $vswhere = "${env:ProgramFiles(x86)}\Microsoft Visual Studio\Installer\vswhere.exe"
    $hasLinker = (Test-Path -LiteralPath $vswhere) -and
        (& $vswhere -products '*' -prerelease -find 'VC\Tools\MSVC\**\link.exe')
    if (-not $hasLinker) {
        [Console]::Error.WriteLine(@'
error: Rust needs Microsoft's C++ Build Tools. Get them with:
  winget install Microsoft.VisualStudio.2022.BuildTools --override "--wait --passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended"
On arm64, also put `--add Microsoft.VisualStudio.Component.VC.Tools.ARM64` inside the quotes.
'@)
        exit 3
    }
}

# Rust may be installed without being on PATH. If it is not installed, this is where it will go.
if (-not (Test-Program cargo)) {
    $cargoHome = if ($env:CARGO_HOME) { $env:CARGO_HOME } else { Join-Path $HOME .cargo }
    $env:PATH += [IO.Path]::PathSeparator + [IO.Path]::Combine($cargoHome, 'bin')
}
if (-not (Test-Program cargo)) {
    # Read the machine's variable, because the process's own says AMD64 when arm64 Windows emulates x64.
    $machine = [Environment]::GetEnvironmentVariable('PROCESSOR_ARCHITECTURE', 'Machine')
    $target = if ($machine -eq 'ARM64') { 'aarch64-pc-windows-msvc' } else { 'x86_64-pc-windows-msvc' }
    $installer = [IO.Path]::Combine([IO.Path]::GetTempPath(), "rustup-init-$PID.exe")
    try {
        # Invoke-WebRequest in PowerShell 5.1 would read brackets in the path as wildcards.
        (New-Object Net.WebClient).DownloadFile("https://static.rust-lang.org/rustup/dist/$target/rustup-init.exe", $installer)
        # No toolchain is installed yet. The first `cargo` fetches the one that rust-toolchain.toml names.
        # 'Continue' keeps PowerShell 5.1 from treating the installer's progress lines as errors.
        & { $ErrorActionPreference = 'Continue'; & $installer -y --default-toolchain none }
    } finally {
        [IO.File]::Delete($installer)
    }
    if ($LASTEXITCODE) { exit $LASTEXITCODE }
}

# Cargo must run in the checkout, so arguments that are relative paths are made absolute first.
# A word without a slash counts as a path only if it is the first argument. A later one may be an
# option's value, such as `cuda`, even if a folder has that name.
for ($i = 0; $i -lt $args.Count; $i++) {
    $argument = $args[$i]
    $looksLikePath = $argument -is [string] -and ($i -eq 0 -or $argument -match '^\.\.?$|[\\/]')
    # Test-Path in PowerShell 5.1 throws on characters that no path can hold, such as `>`.
    $canBeTested = $looksLikePath -and $argument -match '^[^<>|"]+$'
    if ($canBeTested -and (Test-Path -LiteralPath $argument)) {
        # PowerShell 5.1 misquotes a final backslash, so it is removed, except from a root such as `C:\`.
        $args[$i] = (Convert-Path -LiteralPath $argument) -replace '(?<=[^:])\\$'
    }
}

Push-Location -LiteralPath (Split-Path $PSScriptRoot)
try {
    # PowerShell 5.1 would treat Cargo's progress lines as errors when stderr is redirected.
    $ErrorActionPreference = 'Continue'
    cargo xtask setup @args
} finally {
    Pop-Location
}
exit $LASTEXITCODE
