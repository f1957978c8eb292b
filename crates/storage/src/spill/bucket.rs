//! One store's folder in a spill store, whichever kind that is. It has a file named `owner`, and an
//! object for each `<tenant>.<queue>.<id>`. The folder's own name is a random id that the store
//! records, so several stores may share a bucket.

use std::{
    fmt, fs, io,
    ops::Range,
    os::unix::fs::PermissionsExt,
    path::{Path as FilePath, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use object_store::{
    Error, ObjectStore, ObjectStoreExt, PutPayload, Result, RetryConfig, aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder, gcp::GoogleCloudStorageBuilder, local::LocalFileSystem,
    path::Path,
};
use url::Url;

const OWNER: &str = "owner";
const OWNER_TEXT: &str = "This folder holds messages of one Usher store. Change nothing in it.\n";
/// For one call, with its retries.
pub const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct SpillUrl(Url);

impl SpillUrl {
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_plain = |url: &Url| {
            url.username().is_empty()
                && url.password().is_none()
                && url.port().is_none()
                && url.query().is_none()
                && Path::from_url_path(url.path()).is_ok()
                && url.fragment().is_none()
        };
        let is_known = |url: &Url| match url.scheme() {
            // `file:spill` would be read as a folder at the root.
            "file" => url.to_file_path().is_ok() && text.contains("://"),
            "s3" | "gs" | "az" => url.host_str().is_some_and(|bucket| !bucket.is_empty()),
            _ => false,
        };
        Url::parse(text).ok().filter(is_plain).filter(is_known).map(Self).ok_or_else(|| {
            "must be file:///a/folder, or s3://, gs:// or az:// with a bucket and an optional path; \
             an endpoint and credentials go in the provider's own variables, such as AWS_ENDPOINT_URL"
                .to_owned()
        })
    }

    /// A folder in `parent`, which must exist.
    pub fn of_folder(parent: &FilePath, name: &str) -> io::Result<Self> {
        let url = Url::from_file_path(parent.canonicalize()?.join(name));
        url.map(Self).map_err(|()| io::Error::other("its path cannot be made a URL"))
    }

    fn local_path(&self) -> Option<PathBuf> {
        (self.0.scheme() == "file").then(|| self.0.to_file_path().ok())?
    }
}

impl fmt::Display for SpillUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    url: SpillUrl,
    pub id: String,
    prefix: Path,
}

async fn limited<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |error| Error::Generic { store: "spill", source: Box::new(error) };
    tokio::time::timeout(TIMEOUT, call).await.map_err(late)?
}

fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn local(error: io::Error) -> Error {
    Error::Generic { store: "LocalFileSystem", source: Box::new(error) }
}

fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let retry = RetryConfig { max_retries: 2, retry_timeout: TIMEOUT, ..RetryConfig::default() };
    let url_text = url.as_str();
    Ok(match url.scheme() {
        "s3" => Arc::new(AmazonS3Builder::from_env().with_url(url_text).with_retry(retry).build()?),
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env();
            Arc::new(builder.with_url(url_text).with_retry(retry).build()?)
        }
        "az" => {
            let builder = MicrosoftAzureBuilder::from_env();
            Arc::new(builder.with_url(url_text).with_retry(retry).build()?)
        }
        // Without this, the crate syncs neither a file nor its folder.
        _ => Arc::new(LocalFileSystem::new().with_fsync(true)),
    })
}

impl Bucket {
    /// It sends nothing yet.
    pub fn open(url: &SpillUrl, id: &str) -> Result<Self> {
        let prefix = Path::from_url_path(url.0.path())?.join(id);
        Ok(Self { store: connect(&url.0)?, url: url.clone(), id: id.to_owned(), prefix })
    }

    /// If it is on a file system.
    pub fn folder(&self) -> Option<PathBuf> {
        self.url.local_path().map(|path| path.join(&self.id))
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    /// Whether the folder is there, as opposed to an empty mount point or another bucket.
    pub async fn is_marked(&self) -> Result<bool> {
        Ok(self.get(OWNER).await?.is_some())
    }

    pub async fn mark(&self) -> Result<()> {
        self.put(OWNER, OWNER_TEXT.into()).await?;
        let keep_private = |folder| fs::set_permissions(folder, PermissionsExt::from_mode(0o700));
        self.folder().map_or(Ok(()), keep_private).map_err(local)
    }

    pub async fn unmark(&self) -> Result<()> {
        self.remove(OWNER).await?;
        self.folder().map_or(Ok(()), fs::remove_dir).map_err(local)
    }

    /// Returns once it is durable.
    pub async fn put(&self, name: &str, contents: PutPayload) -> Result<()> {
        limited(self.store.put(&self.path(name), contents)).await.map(drop)
    }

    pub async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        if_present(limited(async { self.store.get(&self.path(name)).await?.bytes().await }).await)
    }

    /// Of an object that is too short, it gives what there is.
    pub async fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let path = self.path(name);
        let read = async {
            match self.store.get_range(&path, range.clone()).await {
                Err(_) if self.store.head(&path).await?.size <= range.start => Ok(Bytes::new()),
                outcome => outcome,
            }
        };
        if_present(limited(read).await)
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        // The crate writes a file under this name first, and has no way to remove what a kill leaves.
        if let Some(unfinished) = self.folder().map(|folder| folder.join(format!("{name}#1"))) {
            let _ = tokio::task::spawn_blocking(|| fs::remove_file(unfinished)).await;
        }
        if_present(limited(self.store.delete(&self.path(name))).await).map(drop)
    }

    /// The names of the objects.
    pub fn list(&self) -> impl Stream<Item = Result<String>> + use<> {
        self.store.list(Some(&self.prefix)).try_filter_map(async |file| {
            Ok(file.location.filename().filter(|name| *name != OWNER).map(str::to_owned))
        })
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.url.0.as_str().trim_end_matches('/'), self.id)
    }
}

/// The id of the store whose folder is in a local spill store, if there is one.
pub fn local_id(url: &SpillUrl) -> io::Result<Option<String>> {
    let Some(path) = url.local_path().filter(|path| path.exists()) else { return Ok(None) };
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.path().join(OWNER).is_file() {
            return Ok(entry.file_name().into_string().ok());
        }
    }
    Ok(None)
}
